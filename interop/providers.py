"""Each provider's own library, behind one interface. They only sign and verify, which needs no network."""

import base64
import json
import subprocess
from datetime import UTC, datetime
from pathlib import Path
from typing import Protocol

import standardwebhooks
import stripe
import svix.webhooks
from slack_sdk.signature import SignatureVerifier

SECRET = "whsec_" + base64.b64encode(b"a secret for the interop tests").decode()
Headers = dict[str, str]


class Provider(Protocol):
    # The value of Semel's `provider` setting.
    name: str

    def sign(self, event_id: str, at: int, body: str) -> Headers:
        """The headers that the provider would send at the Unix time `at`, with names in lower case."""

    def verifies(self, headers: Headers, body: str) -> bool:
        """Whether a handler that uses the library with its defaults would take this request now."""


class StandardWebhooks:
    name = "standard-webhooks"

    def sign(self, event_id: str, at: int, body: str) -> Headers:
        signature = standardwebhooks.Webhook(SECRET).sign(event_id, datetime.fromtimestamp(at, UTC), body)
        return {"webhook-id": event_id, "webhook-timestamp": str(at), "webhook-signature": signature}

    def verifies(self, headers: Headers, body: str) -> bool:
        try:
            standardwebhooks.Webhook(SECRET).verify(body, headers)
        except standardwebhooks.WebhookVerificationError:
            return False
        return True


class Svix:
    name = "svix"

    def sign(self, event_id: str, at: int, body: str) -> Headers:
        signature = svix.webhooks.Webhook(SECRET).sign(event_id, datetime.fromtimestamp(at, UTC), body)
        return {"svix-id": event_id, "svix-timestamp": str(at), "svix-signature": signature}

    def verifies(self, headers: Headers, body: str) -> bool:
        try:
            svix.webhooks.Webhook(SECRET).verify(body, headers)
        except svix.webhooks.WebhookVerificationError:
            return False
        return True


class Stripe:
    name = "stripe"

    def sign(self, event_id: str, at: int, body: str) -> Headers:
        return {"stripe-signature": stripe.WebhookSignature.generate_signature_header(body, SECRET, at)}

    def verifies(self, headers: Headers, body: str) -> bool:
        try:
            stripe.Webhook.construct_event(body, headers["stripe-signature"], SECRET)
        except stripe.SignatureVerificationError:
            return False
        return True


class Slack:
    name = "slack"

    def sign(self, event_id: str, at: int, body: str) -> Headers:
        signature = SignatureVerifier(SECRET).generate_signature(timestamp=str(at), body=body)
        return {"x-slack-request-timestamp": str(at), "x-slack-signature": str(signature)}

    def verifies(self, headers: Headers, body: str) -> bool:
        return SignatureVerifier(SECRET).is_valid_request(body, headers)


class GitHub:
    name = "github"

    def sign(self, event_id: str, at: int, body: str) -> Headers:
        return {"x-github-delivery": event_id, "x-hub-signature-256": str(_octokit(body, "sign", SECRET))}

    def verifies(self, headers: Headers, body: str) -> bool:
        return _octokit(body, "verify", SECRET, headers["x-hub-signature-256"]) is True


def _octokit(body: str, *arguments: str) -> object:
    command = ["node", str(Path(__file__).with_name("octokit.js")), *arguments]
    return json.loads(subprocess.check_output(command, input=body.encode()))


WITH_TIMESTAMP: list[Provider] = [StandardWebhooks(), Svix(), Stripe(), Slack()]
PROVIDERS: list[Provider] = [*WITH_TIMESTAMP, GitHub()]
