"""SMTP submission from real mail programs, through to a real relay."""

import pytest

from interop.mail_clients import with_nodemailer, with_smtplib, with_swaks
from interop.samples import FILE, FILE_NAME, IMAGE, IMAGE_NAME, KEY_HEADER, RECIPIENT, SUBJECT


@pytest.mark.parametrize("submit", [with_smtplib, with_nodemailer, with_swaks])
def test_a_message_built_and_submitted_twice_under_one_key_is_one_mail(mailer, relay, submit):
    replies = [submit(mailer.port("smtp"), "receipt-7", SUBJECT) for _ in range(2)]
    refusal = submit(mailer.port("smtp"), "receipt-7", "Another subject")

    [message] = mailer.delivered_mail()
    assert replies == [f"250 2.0.0 Ok: queued as {message['id']}"] * 2
    assert refusal.startswith("554 ")
    assert "E01005" in refusal
    assert message["subject"] == SUBJECT

    mail = relay.next_mail()
    assert relay.mails.empty()
    assert (mail.recipients, mail.parsed["Subject"], mail.file(FILE_NAME)) == ([RECIPIENT], SUBJECT, FILE)
    assert KEY_HEADER not in mail.parsed
    if submit is not with_swaks:
        assert mail.file(IMAGE_NAME) == IMAGE
        [cid] = [part["Content-ID"] for part in mail.parsed.walk() if "Content-ID" in part]
        assert f"cid:{cid.strip('<>')}" in mail.parsed.get_body(["html"]).get_content()
