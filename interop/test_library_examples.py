"""The examples of the `semel` crate, as real processes. `cargo test --workspace` builds them."""

import hmac
import json
import subprocess
import time
from contextlib import closing, contextmanager

import pytest

from interop.conftest import BINARY
from interop.harness.example import example_beside, running_example
from interop.harness.http import begin, call
from interop.harness.waiting import eventually

pytestmark = pytest.mark.parametrize("database", ["postgres"], indirect=True)

PSQL = ["psql", "--no-psqlrc", "--quiet", "--tuples-only", "--no-align"]
BLOCKED = (
    "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'relation'"
)


def query(database, sql):
    return subprocess.check_output([*PSQL, "--command", sql, database], text=True).strip()


@contextmanager
def locked(database, table):
    """Stops a handler midway, at its first use of `table`."""
    with subprocess.Popen(
        [*PSQL, database], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as psql:
        print(f"BEGIN; LOCK {table}; SELECT 'locked';", file=psql.stdin, flush=True)
        assert psql.stdout.readline() == "locked\n"
        yield


def charge(api, key, cents):
    headers = {"Content-Type": "application/json", "Idempotency-Key": key}
    return "POST", f"{api.url}/charges", headers, json.dumps({"account": "ada", "cents": cents}).encode()


def test_a_charge_and_its_key_commit_together(database):
    program = example_beside(BINARY, "payments")
    with (
        running_example(program, database) as api,
        locked(database, "accounts"),
        closing(begin(*charge(api, "order-7", 2500))),
    ):
        eventually("the charge to be half done", lambda: query(database, BLOCKED) == "1")
        api.process.kill()
        api.process.wait()

    with running_example(program, database) as api:
        first = call(*charge(api, "order-7", 2500))
        assert (first.status, first.replayed, first.json()["balance"]) == (201, False, 7500)

    with running_example(program, database) as api:
        retry = call(*charge(api, "order-7", 2500))
        assert (retry.status, retry.replayed, retry.body) == (201, True, first.body)
        declined = [call(*charge(api, "order-8", 9000)) for _ in range(2)]
        assert [(answer.status, answer.replayed) for answer in declined] == [(402, False), (402, True)]
    assert query(database, "SELECT count(*), (SELECT cents FROM accounts) FROM charges") == "1|7500"


def deliver(receiver):
    payment = {"id": "pi_1", "amount": 2500}
    body = json.dumps({"id": "evt_1", "type": "payment_intent.succeeded", "data": {"object": payment}})
    now = int(time.time())
    signature = hmac.new(b"whsec_test", f"{now}.{body}".encode(), "sha256").hexdigest()
    return call(
        "POST", f"{receiver.url}/stripe", {"Stripe-Signature": f"t={now},v1={signature}"}, body.encode()
    )


def test_a_worker_that_is_killed_midway_books_once(database):
    def start():
        return running_example(
            example_beside(BINARY, "webhooks"), database, STRIPE_WEBHOOK_SECRET="whsec_test"
        )

    with start() as receiver, locked(database, "revenue"):
        assert deliver(receiver).status == 200
        receipt = receiver.next_line()
        receiver.process.kill()
        receiver.process.wait()

    with start() as receiver:
        assert deliver(receiver).replayed
        assert receiver.next_line() == receipt
        eventually("the event", lambda: query(database, "SELECT status FROM semel.inbox_events") == "done")
    assert query(database, "SELECT count(*), (SELECT cents FROM revenue) FROM bookings") == "1|2500"
    assert query(database, "SELECT outcome FROM semel.attempts ORDER BY id").split() == ["lost", "succeeded"]
