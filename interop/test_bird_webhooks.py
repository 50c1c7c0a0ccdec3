"""Every webhook method of Bird's SDKs. The Python one also checks each answer against Bird's schema."""

import json
from dataclasses import replace

import pytest

from interop.harness.http import call
from interop.harness.node import ADMIN_KEY
from interop.harness.waiting import eventually
from interop.sdks import LANGUAGES, RefusedError, UnverifiedError, open_sdk

# Not all of these are raised by Semel, but a receiver can be tested with any.
EMAIL_STAGES = (
    *("accepted", "processed", "delivered", "deferred", "bounced", "out_of_band_bounce", "rejected"),
    *("complained", "opened", "clicked", "unsubscribed", "list_unsubscribed", "scheduled", "canceled"),
)


@pytest.fixture
def node(semel):
    return semel('[webhooks]\nallow_networks = ["127.0.0.0/8"]\nretry = ["50ms"]')


@pytest.fixture(params=LANGUAGES)
def sdk(request, node):
    with open_sdk(request.param, node.address("api")) as opened:
        yield opened


@pytest.fixture
def endpoint(sdk, handler):
    return sdk.call("webhooks.create", url=handler.url, events=["order.paid"], description="Orders")


def publish(node):
    headers = {"Authorization": f"Bearer {ADMIN_KEY}", "Content-Type": "application/json"}
    event = json.dumps({"type": "order.paid", "data": {"note": "café"}}, ensure_ascii=False)
    return call("POST", node.address("api") + "/v1/events", headers, event.encode()).json()["id"]


def wait_for_attempts(sdk, endpoint, statuses):
    def listed():
        return [attempt["status"] for attempt in sdk.call("webhooks.attempts", endpoint["id"])["data"]]

    eventually(f"the attempts {statuses}", lambda: listed() == statuses)


def test_an_endpoint_is_created_read_changed_and_deleted(sdk, endpoint, handler):
    read = sdk.call("webhooks.get", endpoint["id"])
    assert read.items() < endpoint.items()
    assert "secret" not in read
    assert (read["url"], read["description"], read["status"]) == (handler.url, "Orders", "active")

    changes = {"events": ["email.bounced"], "status": "paused", "description": "Bounces"}
    changed = sdk.call("webhooks.update", endpoint["id"], **changes)
    assert {name: changed[name] for name in changes} == changes
    assert sdk.call("webhooks.list") == [changed]

    sdk.call("webhooks.delete", endpoint["id"])
    with pytest.raises(RefusedError, match=r"^404"):
        sdk.call("webhooks.get", endpoint["id"])


def test_the_list_is_followed_through_its_pages(sdk, handler):
    urls = [f"{handler.url}/{name}" for name in "bca"]
    for url in urls:
        sdk.call("webhooks.create", url=url, events=["email.delivered"], description="")

    def listed(**query):
        return [row["url"] for row in sdk.call("webhooks.list", limit=2, **query)]

    assert listed() == urls[::-1]
    assert listed(sort="url", order="asc", include_total=True) == sorted(urls)
    assert listed(url=urls[1]) == [urls[1]]


def test_a_refusal_becomes_the_sdks_own_error(sdk, handler):
    with pytest.raises(RefusedError, match=r"^422"):
        sdk.call("webhooks.create", url=handler.url, events=["two words"])


def test_unwrap_verifies_each_attempt_and_attempts_lists_them(node, sdk, endpoint, handler):
    handler.statuses.append(500)
    publish(node)
    for delivery in (handler.next_delivery(), handler.next_delivery()):
        event = sdk.unwrap(delivery, endpoint["secret"])
        assert (event["type"], event["data"]) == ("order.paid", {"note": "café"})
        with pytest.raises(UnverifiedError):
            sdk.unwrap(replace(delivery, body=delivery.body + b" "), endpoint["secret"])

    wait_for_attempts(sdk, endpoint, ["delivered", "failed"])
    [newest] = sdk.call("webhooks.attempts", endpoint["id"], limit=1)["data"]
    [older] = sdk.call("webhooks.attempts", endpoint["id"], before=newest["attempted_at"])["data"]
    assert (newest["response_status_code"], older["response_status_code"]) == (200, 500)


def test_after_a_rotation_both_secrets_verify(node, sdk, endpoint, handler):
    secret = sdk.call("webhooks.rotate_secret", endpoint["id"])["secret"]
    assert secret != endpoint["secret"]
    publish(node)
    delivery = handler.next_delivery()
    assert sdk.unwrap(delivery, secret) == sdk.unwrap(delivery, endpoint["secret"])


def test_unwrap_takes_the_sample_of_every_email_type(sdk, endpoint, handler):
    for stage in EMAIL_STAGES:
        result = sdk.call("webhooks.test", endpoint["id"], event_type=f"email.{stage}")
        assert (result["status"], result["response_status_code"]) == ("delivered", 200)
        assert sdk.unwrap(handler.next_delivery(), endpoint["secret"])["type"] == f"email.{stage}"


def test_a_test_without_a_type_sends_the_subscribed_one_and_reports_a_failure(sdk, endpoint, handler):
    handler.statuses.append(500)
    result = sdk.call("webhooks.test", endpoint["id"])
    assert (result["status"], result["response_status_code"]) == ("failed", 500)
    assert sdk.unwrap(handler.next_delivery(), endpoint["secret"])["type"] == "order.paid"


# The npm SDK has no `replay`.
@pytest.mark.parametrize("sdk", ["python"], indirect=True)
def test_replay_sends_a_failed_event_again_under_its_id(node, sdk, endpoint, handler):
    handler.statuses.extend([500, 500])
    event_id = publish(node)
    wait_for_attempts(sdk, endpoint, ["failed", "failed"])

    sdk.call("webhooks.replay", endpoint["id"])
    deliveries = [handler.next_delivery() for _ in range(3)]
    assert {delivery.headers["webhook-id"] for delivery in deliveries} == {event_id}
    assert sdk.unwrap(deliveries[-1], endpoint["secret"])["type"] == "order.paid"
    wait_for_attempts(sdk, endpoint, ["delivered", "failed", "failed"])
