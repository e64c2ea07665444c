"""What the rules report is logged by every replica, and written as Events by the leader."""

import asyncio
import hashlib
import logging
import time
from dataclasses import dataclass

from extender.cluster.client import Client, ClusterError
from extender.cluster.lease import Lease
from extender.cluster.writes import write_event
from extender.controller.slices import in_slices
from extender.model.bucket import TokenBucket
from extender.model.event import Event
from extender.policy.engine import Engine

log = logging.getLogger(__name__)

MAX_TOPICS = 1024
REWRITE_AFTER = 5.0
UNSENT_FOR = 60.0
"""After this long, what a follower has noticed was the leader's to report."""


@dataclass(slots=True)
class _Topic:
    event: Event
    noticed: float = 0.0
    count: int = 0
    written: float | None = None


class EventWriter:
    def __init__(self, client: Client, engine: Engine, lease: Lease) -> None:
        self._client = client
        self._engine = engine
        self._lease = lease
        self._topics: dict[str, _Topic] = {}
        """By Event name, least recently noticed first."""
        self._unsent: dict[str, _Topic] = {}
        self._bucket = TokenBucket(rate=5, burst=25)

    async def run(self) -> None:
        while True:
            async for event in in_slices(self._engine.take_events()):
                self._take(event)
            if self._lease.leading:
                await self._send()
            await asyncio.sleep(0.2)

    def _take(self, event: Event) -> None:
        subject = event.subject
        level = logging.WARNING if event.warning else logging.INFO
        about = {"node": event.node, "workload": event.workload or subject, "cause": event.cause}
        fields = {"reason": event.reason, "object": subject, **about}
        log.log(level, "%s", event.message, extra={k: v for k, v in fields.items() if v})

        # The same name on every replica, so that a new leader continues the old one's Event.
        key = f"{subject.uid}/{event.reason}/{event.topic}".encode()
        name = f"{subject.name[:200].rstrip('.-')}.{hashlib.sha256(key).hexdigest()[:16]}"
        topic = self._topics[name] = self._topics.pop(name, _Topic(event))
        topic.event, topic.noticed = event, time.monotonic()
        topic.count += 1
        self._unsent[name] = topic
        if len(self._topics) > MAX_TOPICS:
            oldest = next(iter(self._topics))
            del self._topics[oldest]
            self._unsent.pop(oldest, None)

    async def _send(self) -> None:
        # One about a whole workload or node must not queue behind a burst about single nodes.
        for name, topic in sorted(self._unsent.items(), key=lambda item: _urgency(item[1].event)):
            now = time.monotonic()
            if now > topic.noticed + UNSENT_FOR:
                del self._unsent[name]
            elif topic.written is None or now >= topic.written + REWRITE_AFTER:
                if not (self._lease.leading and self._bucket.take(now)):
                    return
                exists, topic.written = topic.written is not None, now
                try:
                    await write_event(
                        self._client,
                        name,
                        topic.event,
                        topic.count,
                        exists,
                        self._lease.write_timeout,
                    )
                except ClusterError as error:
                    log.warning("cannot write Event", extra={"event": name, "error": error})
                    if error.status == 0:
                        return
                del self._unsent[name]


def _urgency(event: Event) -> tuple[bool, bool]:
    return bool(event.topic) and event.subject.kind != "Node", not event.warning
