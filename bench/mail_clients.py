"""Clients that hand over one prepared mail again and again. Mail libraries would be the bottleneck."""

import base64
import json
import random
import socket
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from functools import cache
from http.client import HTTPConnection
from urllib.parse import urlsplit

from interop.harness.http import DEADLINE
from interop.harness.node import Node

from .accounts import bearer
from .load import kibibyte_of_json

PATH = "/v1/email/messages"
SMALL = 1024
LARGE = 10_000_000

_FROM, _TO = "shop@example.com", "kim@example.com"

# Takes the mail's idempotency key, and returns the HTTP status or the SMTP reply code.
Send = Callable[[str], int]


@cache
def mail_as_json(size: int) -> bytes:
    """A small mail is text. A large one is an attachment, and `size` is its length in base64."""
    fields: dict[str, object] = {"from": _FROM, "to": [_TO], "subject": "Receipt"}
    if size == SMALL:
        return kibibyte_of_json(**fields).replace('"fill"', '"text"').encode()
    content = base64.b64encode(random.randbytes(size * 3 // 4)).decode()
    attachments = [{"filename": "receipt.bin", "content": content}]
    return json.dumps(fields | {"text": "Attached.", "attachments": attachments}).encode()


@cache
def _mail_as_mime(size: int) -> bytes:
    """About `size` bytes, up to the final dot. No line of base64 starts with a dot."""
    head = (
        f"From: {_FROM}\nTo: {_TO}\nSubject: Receipt\nMIME-Version: 1.0\n"
        "Content-Type: application/octet-stream\nContent-Transfer-Encoding: base64\n\n"
    )
    # 57 bytes make a line of 78.
    content = base64.encodebytes(random.randbytes((size - len(head)) * 57 // 78))
    return (head.encode() + content + b".\n").replace(b"\n", b"\r\n")


@contextmanager
def over_http(node: Node, token: str, size: int) -> Iterator[Send]:
    body = mail_as_json(size)
    headers = bearer(token) | {"Content-Type": "application/json"}
    with closing(HTTPConnection(urlsplit(node.address("api")).netloc, timeout=DEADLINE)) as connection:

        def send(key: str) -> int:
            # A refusal may come, and the connection close, before the whole body is out.
            with suppress(BrokenPipeError, ConnectionResetError):
                connection.request("POST", PATH, body, headers | {"Idempotency-Key": key})
            response = connection.getresponse()
            response.read()
            if response.status // 100 != 2:
                connection.close()
            return response.status

        yield send


@contextmanager
def over_smtp(node: Node, token: str, size: int) -> Iterator[Send]:
    message = _mail_as_mime(size)
    host, port = node.address("smtp").rsplit(":", 1)
    with (
        socket.create_connection((host, int(port)), DEADLINE) as connection,
        connection.makefile("rb") as lines,
    ):
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)

        def reply() -> bytes:
            while (line := lines.readline())[3:4] == b"-":
                pass
            if not line:
                raise ConnectionError("closed without a reply")
            return line

        def exchange(commands: str, *codes: bytes) -> None:
            connection.sendall(commands.encode())
            for code in codes:
                if not (line := reply()).startswith(code):
                    raise ConnectionError(f"expected the reply {code!r}, not {line!r}")

        def send(key: str) -> int:
            exchange(f"MAIL FROM:<{_FROM}>\r\nRCPT TO:<{_TO}>\r\nDATA\r\n", b"250", b"250", b"354")
            connection.sendall(f"Idempotency-Key: {key}\r\n".encode() + message)
            return int(reply()[:3])

        login = base64.b64encode(f"\0bench\0{token}".encode()).decode()
        exchange("", b"220")
        exchange("EHLO bench\r\n", b"250")
        exchange(f"AUTH PLAIN {login}\r\n", b"235")
        yield send
