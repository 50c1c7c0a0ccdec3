"""A real SMTP server, as the relay that Semel hands mail to."""

import asyncio
import email
import email.policy
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from email.message import EmailMessage
from queue import Queue

from aiosmtpd.smtp import SMTP, Envelope, Session

from interop.harness.http import DEADLINE


@dataclass(frozen=True)
class Mail:
    recipients: list[str]
    raw: bytes

    @property
    def parsed(self) -> EmailMessage:
        return email.message_from_bytes(self.raw, policy=email.policy.default)

    def file(self, name: str) -> object:
        """The content of the one part with this file name."""
        [part] = [part for part in self.parsed.walk() if part.get_filename() == name]
        return part.get_payload(decode=True)


class Relay:
    def __init__(self) -> None:
        self.url = ""
        # The reply for each address that it does not take.
        self.refusals: dict[str, str] = {}
        self.mails: Queue[Mail] = Queue()

    def next_mail(self) -> Mail:
        return self.mails.get(timeout=DEADLINE)

    async def handle_RCPT(self, _: SMTP, __: Session, envelope: Envelope, address: str, ___: object) -> str:
        if address in self.refusals:
            return self.refusals[address]
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, _: SMTP, __: Session, envelope: Envelope) -> str:
        self.mails.put(Mail(envelope.rcpt_tos, envelope.original_content or b""))
        return "250 OK"


@contextmanager
def running_relay() -> Iterator[Relay]:
    # aiosmtpd's own Controller cannot listen on port 0.
    relay = Relay()
    with asyncio.Runner() as runner:
        loop = runner.get_loop()
        listening = loop.create_server(lambda: SMTP(relay, hostname="relay.test", loop=loop), "127.0.0.1", 0)
        server = runner.run(listening)
        relay.url = f"smtp://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        thread = threading.Thread(target=loop.run_forever)
        thread.start()
        try:
            yield relay
        finally:
            loop.call_soon_threadsafe(loop.stop)
            thread.join()
            server.close()
