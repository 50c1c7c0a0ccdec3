"""The scenarios in which events arrive while their handler is down, and drain when it is back."""

import time
import uuid
from dataclasses import dataclass

from interop.harness.waiting import eventually

from . import doors
from .arrivals import miscount, wait_for_arrivals
from .figure import Figure, peak_mib
from .load import NOT_2XX, Post, send_all
from .nginx import Upstream
from .rig import Rig

FIRST_EVENT_TIME = 1_700_000_000
# A tenth of these must still be enough failures to open the breaker.
FEWEST_EVENTS = 100


@dataclass(frozen=True)
class Backlog:
    name: str
    events: int
    entities: int

    def measure(self, rig: Rig, engine: str) -> Figure:
        """The rate is that of the drain, from the first event that arrives to the last."""
        handler = Upstream()
        door = doors.ORDERED_INBOX
        with rig.node(engine, door.config(handler.url)) as node:
            errors = send_all(node.address(door.listener), map(self._event, range(self.events)))
            accepted = self.events - errors[NOT_2XX]
            # Until then, events that have failed would wait for their retry timers.
            eventually("the breaker to open", lambda: node.read("/v1/sources")["data"][0]["breaker"])
            with handler.up():
                back_at = time.monotonic()
                first = wait_for_arrivals(handler, 1)
                last = wait_for_arrivals(handler, accepted)
                # Only with the queue empty is it known that nothing comes twice.
                if last.count >= accepted:
                    node.wait_until_forwarded(doors.SOURCE)
                errors += miscount(handler.count(), accepted)
            per_second = last.count / (last.at - first.at)
            return Figure(per_second, None, peak_mib(node.pid), first.at - back_at, errors)

    def _event(self, number: int) -> Post:
        post = doors.event(entity=f"order_{number % self.entities}", time=FIRST_EVENT_TIME + number)
        return post.with_id(str(uuid.uuid4()))


def backlogs(events: int) -> list[Backlog]:
    """One entity is drained at two sizes: in linear time, the two rates are the same."""
    return [
        Backlog("outage", events, entities=events),
        Backlog("one-entity", events // 10, entities=1),
        Backlog("one-entity", events, entities=1),
    ]
