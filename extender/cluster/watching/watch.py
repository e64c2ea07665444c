"""List and watch one kind for ever, and know when the result cannot be trusted."""

import asyncio
import logging
import random
import time
from collections.abc import Callable
from typing import Generic

import aiohttp
import msgspec

from extender.cluster.client import ApiError, Client, Query
from extender.cluster.clock import Clock
from extender.cluster.decoding import Unreadable, decode, identify
from extender.cluster.errors import read_status
from extender.cluster.kinds import Feed, Shape
from extender.cluster.listing import accept, pages
from extender.cluster.watching.audit import Audit, is_from_the_future
from extender.cluster.watching.intake import Intake

log = logging.getLogger(__name__)

# Objects applied between turns of the event loop: about a millisecond's work.
_SLICE = 100
_READ_BYTES = 256 * 1024
LONGEST_RETRY_AFTER = 60


class _Event(msgspec.Struct, gc=False):
    type: str
    object: msgspec.Raw


_EVENT = msgspec.json.Decoder(_Event)


class Watch(Generic[Shape]):
    def __init__(
        self,
        client: Client,
        feed: Feed[Shape],
        timeout: float,
        on_change: Callable[[], None],
        clock: Clock = time,
    ) -> None:
        self.feed = feed
        self._client = client
        self._timeout = timeout
        self._on_change = on_change
        self._clock = clock
        self._decoder = msgspec.json.Decoder(feed.kind.shape)
        self._intake = Intake(feed)
        self._audit = Audit(client, feed.kind, clock)
        self._attempt: asyncio.Timeout | None = None
        self._must_list = True
        self.version = ""
        self._synced = False
        """Listed at least once."""
        self.live = False
        self.lists = 0

    @property
    def skipped(self) -> int:
        return self._intake.skipped

    async def run(self) -> None:
        pause = 0.0
        while True:
            try:
                if listing := self._must_list:
                    await self._list()
                started = self._clock.monotonic()
                await self._watch(just_listed=listing)
                pause = 0.0
                # A proxy that ends every watch at once must not make this spin.
                await asyncio.sleep(started + 1 - self._clock.monotonic())
            except ApiError as error:
                if error.status in (401, 403) and not self._synced:
                    raise
                self._must_list |= error.status == 410 or is_from_the_future(error)
                self._set_live(False)
                log.warning("watch down", extra={"kind": self.feed.kind.plural, "error": error})
                asked = min(error.retry_after, LONGEST_RETRY_AFTER)
                await asyncio.sleep(asked + pause * random.uniform(0.5, 1))
                pause = min(max(pause * 2, 0.25), 5.0)

    def reconnect(self) -> None:
        if self._attempt and not self._attempt.expired():
            self._attempt.reschedule(0)

    async def _list(self) -> None:
        self.lists += 1
        unseen = self._intake.known()
        async for page in pages(self._client, self.feed.kind):
            items = page.items
            for unreadable in page.unreadable:
                unseen.discard(self._intake.skip(unreadable, self._clock.time()))
            for start in range(0, len(items), _SLICE):
                now = self._clock.time()
                for item in items[start : start + _SLICE]:
                    unseen.discard(self._intake.put(item, now, not self._synced))
                await asyncio.sleep(0)
        for number, key in enumerate(unseen, 1):
            self._intake.drop(key, self._clock.time())
            if number % _SLICE == 0:
                await asyncio.sleep(0)
        self.version = page.metadata.resource_version
        self._must_list = False
        self._synced = True
        self._set_live(True)

    async def _watch(self, just_listed: bool) -> None:
        """Until the server ends it. It sends a bookmark just before, so silence means trouble."""
        kind = self.feed.kind
        query: Query = {
            "watch": 1,
            "resourceVersion": self.version,
            "allowWatchBookmarks": "true",
            "timeoutSeconds": round(self._timeout),
        }
        silence = aiohttp.ClientTimeout(connect=5, sock_read=self._timeout + 3)
        audit = asyncio.create_task(self._check(self.version, len(self._intake), just_listed))
        try:
            async with (
                asyncio.timeout(None) as self._attempt,
                self._client.open(
                    "GET", kind.path(), query, headers=accept(kind, False), timeout=silence
                ) as response,
            ):
                await self._read(response.content)
        except TimeoutError:
            raise ApiError(0, "it has fallen behind or lost an event") from None
        finally:
            self._attempt = None
            audit.cancel()

    async def _read(self, stream: aiohttp.StreamReader) -> None:
        # A 410 arrives inside a 200, and a resumed watch starts with a backlog: give both time.
        resumed = asyncio.get_running_loop().call_later(0.5, self._set_live, True)
        try:
            rest = b""
            while chunk := await stream.read(_READ_BYTES):
                *lines, rest = (rest + chunk).split(b"\n")
                now = self._clock.time()
                for line in lines:
                    self._apply(line, now)
                self._on_change()
                if len(chunk) == _READ_BYTES:
                    await asyncio.sleep(0)
        finally:
            resumed.cancel()

    def _apply(self, line: bytes, now: float) -> None:
        try:
            event = decode(line, _EVENT)
        except ValueError:
            if line.strip():  # Damaged on the way, so the next watch brings it again.
                raise ApiError(0, "the stream holds something other than events") from None
            return
        if event.type == "ERROR":
            raise read_status(event.object)
        if event.type == "BOOKMARK":
            self.version = identify(event.object).resource_version or self.version
            return
        try:
            item = decode(event.object, self._decoder)
        except ValueError as error:
            identity = identify(event.object)
            key = self._intake.skip(Unreadable(identity, error), now)
            self.version = identity.resource_version or self.version
        else:
            key = self._intake.put(item, now)
            self.version = item.metadata.resource_version
        if event.type == "DELETED":
            self._intake.drop(key, now)

    async def _check(self, version: str, known: int, just_listed: bool) -> None:
        if await self._audit.calls_for_a_list(version, known, just_listed):
            self._must_list = True
            self.reconnect()

    def _set_live(self, live: bool) -> None:
        self.live = live
        self._on_change()
