"""Setting up a node's accounts before it is loaded."""

import json
from typing import Any

from interop.harness.http import call
from interop.harness.node import ADMIN_KEY, Node


def bearer(token: str) -> dict[str, str]:
    return {"Authorization": f"Bearer {token}"}


AS_STAFF = bearer(ADMIN_KEY)


def create(node: Node, path: str, headers: dict[str, str], **fields: object) -> Any:
    headers = headers | {"Content-Type": "application/json"}
    answer = call("POST", node.address("api") + path, headers, json.dumps(fields).encode())
    if answer.status // 100 != 2:
        raise RuntimeError(f"POST {path} was answered {answer.status}: {answer.body!r}")
    return answer.json()


def workspace_token(node: Node) -> str:
    """The API key of a new workspace. Unlike the admin key, it must be found in the store."""
    workspace = create(node, "/v1/workspaces", AS_STAFF, name="bench", allowed_senders=["*"])
    return str(create(node, "/v1/api-keys", AS_STAFF, name="bench", workspace_id=workspace["id"])["token"])


def workspace_key(node: Node) -> dict[str, str]:
    """The same, as a header."""
    return bearer(workspace_token(node))
