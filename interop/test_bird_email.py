"""The email methods of Bird's SDKs, with a real relay behind Semel."""

import base64
import smtplib
from datetime import UTC, datetime, timedelta

import pytest

from interop.harness.lossy import losing_answers
from interop.harness.node import ADMIN_KEY
from interop.samples import FILE, FILE_NAME, RECIPIENT, SENDER, SUBJECT
from interop.sdks import LANGUAGES, RefusedError, open_sdk

MAIL = {"from": SENDER, "to": [RECIPIENT], "subject": SUBJECT, "text": "Thank you."}
LABELS = {"tags": [{"name": "kind", "value": "receipt"}], "metadata": {"order": 7}}


@pytest.fixture(params=LANGUAGES)
def language(request):
    return request.param


@pytest.fixture
def sdk(language, mailer):
    with open_sdk(language, mailer.address("api")) as opened:
        yield opened


def tomorrow():
    return (datetime.now(UTC) + timedelta(days=1)).isoformat()


def test_a_send_whose_first_two_answers_are_lost_is_one_mail(language, sdk, mailer, relay, handler):
    secret = sdk.call("webhooks.create", url=handler.url, events=["email.delivered"])["secret"]
    attachment = {"filename": FILE_NAME, "content": base64.b64encode(FILE).decode()}
    with losing_answers(mailer.address("api"), 2) as proxy, open_sdk(language, proxy.url) as unlucky:
        sent = unlucky.call("email.send", **MAIL, attachments=[attachment])
    outcomes = [(answer.status, answer.replayed) for answer in proxy.answers]
    assert outcomes == [(202, False), (202, True), (202, True)]

    event = sdk.unwrap(handler.next_delivery(), secret)
    assert event["type"] == "email.delivered"
    assert (event["data"]["email_id"], event["data"]["recipient"]) == (sent["id"], RECIPIENT)
    assert [message["id"] for message in mailer.delivered_mail()] == [sent["id"]]
    mail = relay.next_mail()
    assert (mail.recipients, mail.parsed["Subject"], mail.file(FILE_NAME)) == ([RECIPIENT], SUBJECT, FILE)
    assert relay.mails.empty()


def test_a_batch_is_sent_and_read_back(sdk, mailer, relay):
    addresses = [f"customer{number}@acme.test" for number in range(3)]
    messages = [MAIL | {"to": [address]} for address in addresses]
    messages[0] |= LABELS | {"from": {"email": SENDER, "name": "Café"}}
    ids = [item["id"] for item in sdk.call("email.send_batch", messages=messages)["data"]]
    mailer.delivered_mail()
    assert sorted(relay.next_mail().recipients[0] for _ in ids) == addresses

    read = [sdk.call("email.get", message_id) for message_id in ids]
    assert [message["to"][0]["email"] for message in read] == addresses
    expected = messages[0] | {"status": "delivered", "delivered_count": 1}
    for name in ("from", "subject", "tags", "metadata", "status", "delivered_count"):
        assert read[0][name] == expected[name]

    assert sdk.call("email.list", limit=2) == read[::-1]
    assert sdk.call("email.list", tag=["kind:receipt"], status="delivered") == [read[0]]
    assert sdk.call("email.list", to=addresses[1]) == [read[1]]


def test_a_scheduled_mail_is_canceled_once(sdk):
    message_id = sdk.call("email.send", **MAIL, scheduled_at=tomorrow())["id"]
    assert sdk.call("email.get", message_id)["status"] == "scheduled"
    sdk.call("email.cancel", message_id)
    assert sdk.call("email.get", message_id)["status"] == "canceled"
    with pytest.raises(RefusedError, match=r"^409"):
        sdk.call("email.cancel", message_id)


def test_the_list_can_hold_smtp_mail_with_no_subject_and_only_a_bcc(sdk, mailer, relay):
    # Bird's schema needs a subject and a `to`, and one row without them fails the whole page.
    with smtplib.SMTP(mailer.address("smtp"), local_hostname="client.test") as client:
        client.login("semel", ADMIN_KEY)
        client.sendmail(SENDER, [RECIPIENT], f"From: {SENDER}\nBcc: {RECIPIENT}\n\nThank you.\n")
    [listed] = sdk.call("email.list", to=RECIPIENT)
    assert [mailbox["email"] for mailbox in listed["bcc"]] == [RECIPIENT]

    mail = relay.next_mail()
    assert mail.recipients == [RECIPIENT]
    assert RECIPIENT.encode() not in mail.raw


# Only Python's `unwrap` checks an event against the schema of its type.
@pytest.mark.parametrize("language", ["python"])
@pytest.mark.parametrize("labels", [{}, LABELS], ids=["plain", "labelled"])
def test_unwrap_takes_every_type_that_mail_raises(sdk, relay, handler, labels):
    unknown, full = "unknown@acme.test", "full@acme.test"
    relay.refusals = {unknown: "550 5.1.1 No such user", full: "452 4.2.2 Mailbox full"}
    expected = {
        *(("email.accepted", address) for address in (RECIPIENT, unknown, full)),
        ("email.delivered", RECIPIENT),
        ("email.bounced", unknown),
        ("email.deferred", full),
        ("email.rejected", full),
        ("email.scheduled", None),
        ("email.canceled", None),
    }
    secret = sdk.call("webhooks.create", url=handler.url, events=["*"])["secret"]
    sdk.call("email.send", **MAIL, **labels, cc=[unknown], bcc=[full])
    sdk.call("email.cancel", sdk.call("email.send", **MAIL, **labels, scheduled_at=tomorrow())["id"])

    seen = set()
    while seen != expected:
        event = sdk.unwrap(handler.next_delivery(), secret)
        seen.add((event["type"], event["data"].get("recipient")))
        assert seen <= expected
        assert {name: event["data"][name] for name in LABELS if event["data"][name]} == labels
    assert [message["status"] for message in sdk.call("email.list")] == ["canceled", "partial_failure"]
