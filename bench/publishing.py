"""Outbound webhooks: publishing events, and delivering them to endpoints."""

import json
import time
import uuid
from dataclasses import replace

from interop.harness.node import Node

from . import baselines
from .accounts import AS_STAFF, create, workspace_key
from .arrivals import miscount, wait_for_arrivals
from .cases import Case, Reach
from .doors import Door
from .figure import Figure, peak_mib
from .load import ID, NOT_2XX, Post, kibibyte_of_json, send_all
from .nginx import Upstream
from .rig import Rig
from .trials import Trial

FAN_OUT = 100
# Publishing is far quicker than delivering a hundred times, so a timed load would take minutes to drain.
FAN_OUT_EVENTS_PER_SECOND = 50
IDLE_WORKSPACES = 100
IDLE_ENDPOINTS_EACH = 100

_TYPE = "order.paid"
_SETTINGS = """
[webhooks]
allow_networks = ["127.0.0.1"]
"""
_EVENT = Post("/v1/events", {"Idempotency-Key": ID}, f'{{"type":"{_TYPE}","data":{kibibyte_of_json()}}}')


def _one_endpoint(node: Node, receiver_url: str) -> dict[str, str]:
    key = workspace_key(node)
    create(node, "/v1/webhooks", key, url=receiver_url, events=[_TYPE])
    return key


def _among_idle_endpoints(node: Node, receiver_url: str) -> dict[str, str]:
    """They take the same type of event, so only their workspace rules them out."""
    ids = [create(node, "/v1/workspaces", AS_STAFF, name=f"idle-{n}")["id"] for n in range(IDLE_WORKSPACES)]
    body = json.dumps({"url": receiver_url, "events": [_TYPE]})
    # Creating an endpoint locks its workspace, so the requests that go together are for different ones.
    posts = [Post("/v1/webhooks", AS_STAFF | {"X-Workspace-Id": workspace}, body) for workspace in ids]
    if errors := send_all(node.address("api"), posts * IDLE_ENDPOINTS_EACH):
        raise RuntimeError(f"the idle endpoints were not all created: {dict(errors)}")
    return _one_endpoint(node, receiver_url)


def _fan_out(rig: Rig, engine: str) -> Figure:
    """The rate is that of deliveries, from the first publish to the last arrival."""
    receiver = Upstream()
    events = FAN_OUT_EVENTS_PER_SECOND * rig.seconds
    with receiver.up(), rig.node(engine, _SETTINGS) as node:
        key = workspace_key(node)
        for number in range(FAN_OUT):
            create(node, "/v1/webhooks", key, url=f"{receiver.url}/{number}", events=[_TYPE])
        post = _EVENT.with_headers(key)
        started = time.monotonic()
        errors = send_all(node.address("api"), (post.with_id(str(uuid.uuid4())) for _ in range(events)))
        expected = FAN_OUT * (events - errors[NOT_2XX])
        last = wait_for_arrivals(receiver, expected)
        errors += miscount(receiver.count(), expected)
        return Figure(last.count / (last.at - started), peak_mib=peak_mib(node.pid), errors=errors)


_DOOR = Door("api", _SETTINGS, _EVENT, _one_endpoint)
_CROWDED_DOOR = replace(_DOOR, prepare=_among_idle_endpoints)

PUBLISH = Case("publish", _DOOR, baselines.INBOX, Reach.NEVER)
CASES = [
    PUBLISH,
    Case("publish-deliver", _DOOR, baselines.INBOX, Reach.THROUGH_THE_QUEUE),
    Case("publish-idle", _CROWDED_DOOR, baselines.INBOX, Reach.NEVER, beside=PUBLISH),
]
TRIALS = [Trial("fan-out", _fan_out)]
