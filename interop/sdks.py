"""Bird's Python and npm SDKs, behind one interface. Each is given a base URL and a token, and no more."""

import json
import re
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Protocol
from urllib.parse import urlsplit

import bird

from interop.harness.handler import Delivery
from interop.harness.node import ADMIN_KEY

LANGUAGES = ("python", "npm")


class RefusedError(Exception):
    """The SDK raised its error for an HTTP status."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(f"{status}: {message}")


class UnverifiedError(Exception):
    """The SDK's `unwrap` refused a delivery."""


class Sdk(Protocol):
    def call(self, name: str, /, *ids: str, **params: Any) -> Any:
        """Calls a method by its Python name, such as `email.send_batch`, with the API's own field names.

        The result is plain JSON. A `list` is followed through all of its pages.
        """

    def unwrap(self, delivery: Delivery, secret: str) -> Any:
        """The verified event."""


def _with_python_names(params: dict[str, Any]) -> dict[str, Any]:
    renamed = {"from_" if name == "from" else name: value for name, value in params.items()}
    if "messages" in renamed:
        renamed["messages"] = [_with_python_names(message) for message in renamed["messages"]]
    return renamed


def _plain(model: Any) -> Any:
    return None if model is None else model.model_dump(mode="json", by_alias=True)


class PythonSdk:
    def __init__(self, client: bird.Bird) -> None:
        self.client = client

    def call(self, name: str, /, *ids: str, **params: Any) -> Any:
        resource, method = name.split(".")
        try:
            result = getattr(getattr(self.client, resource), method)(*ids, **_with_python_names(params))
            return [_plain(row) for row in result] if method == "list" else _plain(result)
        except bird.APIStatusError as error:
            raise RefusedError(error.status_code, str(error)) from error

    def unwrap(self, delivery: Delivery, secret: str) -> Any:
        try:
            return _plain(self.client.webhooks.unwrap(delivery.body, delivery.headers, secret=secret).root)
        except bird.WebhookVerificationError as error:
            raise UnverifiedError(str(error)) from error


class NpmSdk:
    def __init__(self, process: subprocess.Popen[str]) -> None:
        self.process = process

    def call(self, name: str, /, *ids: str, **params: Any) -> Any:
        resource, method = re.sub("_(.)", lambda found: found[1].upper(), name).split(".")
        return self._perform(resource, method, [*ids, params] if params else [*ids])

    def unwrap(self, delivery: Delivery, secret: str) -> Any:
        arguments = [delivery.body.decode(), delivery.headers, {"secret": secret}]
        return self._perform("webhooks", "unwrap", arguments)

    def _perform(self, resource: str, method: str, arguments: list[Any]) -> Any:
        assert self.process.stdin
        assert self.process.stdout
        call = {"resource": resource, "method": method, "args": arguments}
        print(json.dumps(call), file=self.process.stdin, flush=True)
        match json.loads(self.process.stdout.readline()):
            case {"value": value}:
                return value
            case {"kind": "BirdWebhookVerificationError", "error": error}:
                raise UnverifiedError(error)
            case {"status": status, "error": error}:
                raise RefusedError(status, error)
            case other:
                raise RuntimeError(other)


@contextmanager
def open_sdk(language: str, base_url: str) -> Iterator[Sdk]:
    # Without a base URL, an SDK may call Bird's own service.
    if urlsplit(base_url).hostname != "127.0.0.1":
        raise ValueError("the base URL must be on loopback")
    if language == "python":
        with bird.Bird(base_url=base_url, api_key=ADMIN_KEY) as client:
            yield PythonSdk(client)
        return
    command = ["node", str(Path(__file__).with_name("bird.js")), base_url, ADMIN_KEY]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield NpmSdk(process)
        finally:
            process.kill()
