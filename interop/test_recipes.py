"""Runs the code of docs/recipes.md, with only its addresses and the waits between attempts changed."""

import json
import re
import subprocess
import sys
import time
from contextlib import ExitStack
from types import SimpleNamespace

import pytest

from interop.harness.http import DEADLINE, call
from interop.harness.lossy import losing_answers
from interop.harness.node import ADMIN_KEY, REPOSITORY
from interop.providers import SECRET, StandardWebhooks
from interop.samples import FILE, RECIPIENT

PAGE = (REPOSITORY / "docs/recipes.md").read_text()
ORDER = json.dumps({"type": "order.placed", "data": {"id": "7", "amount": 1200}})


def block(name, changes):
    """The code block whose first line is a comment with this name."""
    [code] = re.findall(rf"^```\w+\n((?:#|//) {re.escape(name)}\n.*?)^```", PAGE, re.MULTILINE | re.DOTALL)
    for old, new in changes.items():
        assert code.count(old) == 1
        code = code.replace(old, new)
    return code


@pytest.fixture
def shop(semel, handler, tmp_path, monkeypatch):
    """The Node recipe, with a proxy on each hop that can lose answers. `handler` plays the payments API."""
    monkeypatch.setenv("SHOP_WEBHOOK_SECRET", SECRET)
    monkeypatch.setenv("PAYMENTS_TOKEN", "a-token")
    with ExitStack() as stack:
        hops = {
            name: stack.enter_context(losing_answers("", 0)) for name in ("handler", "gateway", "payments")
        }
        settings = {
            "http://127.0.0.1:3000": hops["handler"].url,
            "http://127.0.0.1:4000": hops["payments"].url,
            "127.0.0.1:8471": "127.0.0.1:0",
            "[[source]]": '[[source]]\nretry = ["50ms", "50ms"]',
        }
        node = semel(block("semel.toml", settings))

        script = tmp_path / "handler.mjs"
        addresses = {"http://127.0.0.1:8471": hops["gateway"].url, "listen(3000": "listen(0"}
        script.write_text(block(script.name, addresses))
        (tmp_path / "node_modules").symlink_to(REPOSITORY / "node_modules")
        process = stack.enter_context(subprocess.Popen(["node", script], stdout=subprocess.PIPE, text=True))
        stack.callback(process.kill)

        hops["handler"].upstream = f"http://127.0.0.1:{process.stdout.readline().split()[-1]}"
        hops["gateway"].upstream = node.address("gateway")
        hops["payments"].upstream = handler.url.removesuffix("/hook")
        yield SimpleNamespace(node=node, hops=hops, charges=handler.deliveries)


def place_order(shop, *event_ids):
    """Gives the status in which each stored event ends."""
    for event_id in event_ids:
        headers = StandardWebhooks().sign(event_id, int(time.time()), ORDER)
        assert call("POST", shop.node.address("source"), headers, ORDER.encode()).status == 200
        shop.node.wait_until_forwarded("shop")
    return [event["status"] for event in shop.node.read("/v1/sources/shop/events")["data"]]


def assert_charged_once(shop):
    assert shop.charges.qsize() == 1
    assert json.loads(shop.charges.get().body) == {"order": "7", "amount": 1200}


def test_an_order_that_the_shop_repeats_is_charged_once(shop):
    assert place_order(shop, "evt_1", "evt_1", "evt_2") == ["done", "done"]
    assert_charged_once(shop)


@pytest.mark.parametrize("hop", ["handler", "gateway"])
def test_a_handler_that_runs_three_times_charges_once(shop, hop):
    shop.hops[hop].losses = 2
    assert place_order(shop, "evt_1") == ["done"]
    assert [answer.replayed for answer in shop.hops["gateway"].answers] == [False, True, True]
    assert_charged_once(shop)


@pytest.mark.parametrize("fault", ["lost answer", "500"])
def test_a_charge_whose_outcome_is_unknown_is_not_tried_again(shop, handler, fault):
    if fault == "500":
        handler.statuses.append(500)
    else:
        shop.hops["payments"].losses = 1
    assert place_order(shop, "evt_1") == ["dead"]
    assert shop.hops["gateway"].answers[-1].json()["error"]["code"] == "E09001"
    assert_charged_once(shop)


def test_the_handler_does_not_charge_for_an_unsigned_event(shop):
    assert call("POST", shop.hops["handler"].url + "/hooks/shop", {}, ORDER.encode()).status == 401
    assert shop.charges.empty()


def test_a_django_receipt_that_is_sent_twice_is_one_mail(relay, semel, tmp_path, monkeypatch):
    monkeypatch.setenv("RELAY_URL", relay.url)
    node = semel(block("semel.toml, for mail", {"2587": "0"}))
    (tmp_path / "settings.py").write_text(block("settings.py", {"2587": str(node.port("smtp"))}))
    (tmp_path / "receipts.py").write_text(block("receipts.py", {}))
    monkeypatch.setenv("DJANGO_SETTINGS_MODULE", "settings")
    monkeypatch.setenv("SEMEL_API_KEY", ADMIN_KEY)

    def send_receipt(pdf):
        code = f"import receipts; receipts.send_receipt(7, {RECIPIENT!r}, {pdf!r})"
        command = [sys.executable, "-c", code]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=DEADLINE)

    for _ in range(2):
        run = send_receipt(FILE)
        assert run.returncode == 0, run.stderr
    assert re.search(r"SMTPDataError: \(554, .*E01005", send_receipt(b"another receipt").stderr)

    assert len(node.delivered_mail()) == 1
    mail = relay.next_mail()
    assert (mail.recipients, mail.file("receipt.pdf")) == ([RECIPIENT], FILE)
    assert relay.mails.empty()
