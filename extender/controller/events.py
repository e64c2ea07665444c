"""Notices become log lines on every replica, and deduplicated Events on the leader."""

import asyncio
import hashlib
import logging
import time
from dataclasses import dataclass

from extender.cluster.client import Client, ClusterError
from extender.cluster.lease import Lease
from extender.cluster.writes import write_event
from extender.controller.slices import in_slices
from extender.policy.allowance import Allowance
from extender.policy.notices import Notice, Notices

log = logging.getLogger(__name__)

MAX_TOPICS = 1024
REWRITE_AFTER = 5.0
UNSENT_FOR = 60.0
"""After this long, what a follower has noticed was the leader's to report."""


@dataclass(slots=True)
class _Topic:
    notice: Notice
    noticed: float = 0.0
    count: int = 0
    written: float | None = None


class EventWriter:
    def __init__(self, client: Client, notices: Notices, lease: Lease) -> None:
        self._client = client
        self._notices = notices
        self._lease = lease
        self._topics: dict[str, _Topic] = {}
        """By Event name, least recently noticed first."""
        self._unsent: dict[str, _Topic] = {}
        self._allowance = Allowance(rate=5, burst=25)

    async def run(self) -> None:
        while True:
            async for _ in in_slices(range(len(self._notices))):
                self._take(self._notices.popleft())
            if self._lease.leading:
                await self._send()
            await asyncio.sleep(0.2)

    def _take(self, notice: Notice) -> None:
        subject = notice.subject
        level = logging.WARNING if notice.warning else logging.INFO
        log.log(level, "%s", notice.message, extra={"reason": notice.reason, "object": subject})

        # The same name on every replica, so that a new leader continues the old one's Event.
        key = f"{subject.uid}/{notice.reason}/{notice.topic}".encode()
        name = f"{subject.name[:200].rstrip('.-')}.{hashlib.sha256(key).hexdigest()[:16]}"
        topic = self._topics[name] = self._topics.pop(name, _Topic(notice))
        topic.notice, topic.noticed = notice, time.monotonic()
        topic.count += 1
        self._unsent[name] = topic
        if len(self._topics) > MAX_TOPICS:
            oldest = next(iter(self._topics))
            del self._topics[oldest]
            self._unsent.pop(oldest, None)

    async def _send(self) -> None:
        # One about a whole workload or node must not queue behind a burst about single nodes.
        for name, topic in sorted(self._unsent.items(), key=lambda item: _urgency(item[1].notice)):
            now = time.monotonic()
            if now > topic.noticed + UNSENT_FOR:
                del self._unsent[name]
            elif topic.written is None or now >= topic.written + REWRITE_AFTER:
                if not (self._lease.leading and self._allowance.take(now)):
                    return
                exists, topic.written = topic.written is not None, now
                try:
                    await write_event(
                        self._client,
                        name,
                        topic.notice,
                        topic.count,
                        exists,
                        self._lease.write_timeout,
                    )
                except ClusterError as error:
                    log.warning("cannot write Event", extra={"event": name, "error": error})
                    if getattr(error, "status", 0) == 0:
                        return
                del self._unsent[name]


def _urgency(notice: Notice) -> tuple[bool, bool]:
    return bool(notice.topic) and notice.subject.kind != "Node", not notice.warning
