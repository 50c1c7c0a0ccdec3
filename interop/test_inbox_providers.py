"""The inbox between a provider's own signer and the same library's verifier."""

import time

import pytest

from interop.harness.http import call
from interop.providers import PROVIDERS, SECRET, WITH_TIMESTAMP

EVENT_ID = "evt_1"
# Stripe reads `id` and Slack `event_id`. The spacing and the accent would not survive a re-encoding.
BODY = f'{{ "id": "{EVENT_ID}",\n  "event_id":"{EVENT_ID}", "object": "event", "note": "caf\\u00e9 é" }}\n'
# All of these libraries refuse a signature that is more than five minutes old.
TOO_OLD = 600


def each(providers):
    return pytest.mark.parametrize("provider", providers, ids=lambda provider: provider.name)


@pytest.fixture
def inbox(semel, handler, provider):
    """A function that starts a node with a source for the provider, and any further settings for it."""
    return lambda settings="": semel(f"""
        [[source]]
        name = "hooks"
        provider = "{provider.name}"
        secrets = ["{SECRET}"]
        forward = "{handler.url}"
        {settings}
    """)


def signed(provider, age=0):
    return provider.sign(EVENT_ID, int(time.time()) - age, BODY)


def post(node, headers, body=BODY):
    return call("POST", node.address("source"), headers | {"content-type": "application/json"}, body.encode())


@each(PROVIDERS)
def test_an_event_is_accepted_once_and_its_library_verifies_the_forward(inbox, handler, provider):
    node = inbox()
    # A provider signs each of its attempts anew.
    answers = [post(node, signed(provider, age)) for age in (10, 0)]
    assert [(answer.status, answer.replayed) for answer in answers] == [(200, False), (200, True)]

    forward = handler.next_delivery()
    assert forward.body == BODY.encode()
    assert forward.headers["webhook-id"] == EVENT_ID
    assert provider.verifies(forward.headers, BODY)
    assert not provider.verifies(forward.headers, BODY + " ")
    node.wait_until_forwarded("hooks")
    assert handler.deliveries.empty()


@each(PROVIDERS)
def test_a_changed_body_is_refused_and_not_stored(inbox, provider):
    node = inbox()
    assert post(node, signed(provider), BODY + " ").status == 401
    assert node.read("/v1/sources/hooks/events")["data"] == []


@each(WITH_TIMESTAMP)
def test_by_default_what_is_too_old_for_the_library_is_too_old_for_semel(inbox, provider):
    original = signed(provider, TOO_OLD)
    assert not provider.verifies(original, BODY)
    assert post(inbox(), original).status == 401


@each(WITH_TIMESTAMP)
def test_an_event_older_than_the_librarys_tolerance_is_signed_afresh_for_each_attempt(
    inbox, handler, provider
):
    # The wide tolerance lets in an event that is already as old as one that waited out an outage.
    node = inbox('tolerance = "1h"\nretry = ["2s"]')
    original = signed(provider, TOO_OLD)
    handler.statuses.append(500)
    assert post(node, original).status == 200

    first, second = handler.next_delivery(), handler.next_delivery()
    assert not provider.verifies(original, BODY)
    assert provider.verifies(first.headers, first.body.decode())
    assert provider.verifies(second.headers, second.body.decode())
    [signature] = [name for name in original if name.endswith("signature")]
    assert first.headers[signature] != second.headers[signature]
