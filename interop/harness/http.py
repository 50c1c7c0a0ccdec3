"""A plain HTTP client: no proxy, no retries, no redirects."""

import json
from contextlib import closing
from dataclasses import dataclass
from email.message import Message
from http.client import HTTPConnection
from typing import Any
from urllib.parse import urlsplit

# Long enough for a loaded machine. Only a failure waits it out.
DEADLINE = 60


@dataclass(frozen=True)
class Answer:
    status: int
    headers: Message
    body: bytes

    @property
    def replayed(self) -> bool:
        return self.headers["Idempotency-Replay"] == "true"

    def json(self) -> Any:
        return json.loads(self.body)


def begin(method: str, url: str, headers: dict[str, str], body: bytes | None = None) -> HTTPConnection:
    """Sends a request on a new connection, and leaves the answer unread."""
    origin = urlsplit(url).netloc
    connection = HTTPConnection(origin, timeout=DEADLINE)
    connection.request(method, url.removeprefix(f"http://{origin}"), body, headers)
    return connection


def finish(connection: HTTPConnection) -> Answer:
    with closing(connection):
        response = connection.getresponse()
        return Answer(response.status, response.headers, response.read())


def call(method: str, url: str, headers: dict[str, str], body: bytes | None = None) -> Answer:
    return finish(begin(method, url, headers, body))
