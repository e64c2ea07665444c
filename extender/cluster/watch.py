"""List and watch one kind for ever, and know when the result cannot be trusted."""

import asyncio
import logging
import random
import time
from collections.abc import Callable
from typing import Generic

import aiohttp
import msgspec

from extender.cluster.client import ApiError, Client, ClusterError, Query, read_status
from extender.cluster.kinds import Feed, Shape
from extender.cluster.listing import accept, count_at, pages
from extender.model import wire

log = logging.getLogger(__name__)

# Objects applied between turns of the event loop: about a millisecond's work.
_SLICE = 100
_READ_BYTES = 256 * 1024


class _Event(msgspec.Struct, gc=False):
    type: str
    object: msgspec.Raw


_decode_event = msgspec.json.Decoder(_Event).decode


class Watch(Generic[Shape]):
    def __init__(
        self, client: Client, feed: Feed[Shape], timeout: float, on_change: Callable[[], None]
    ) -> None:
        self.feed = feed
        self._client = client
        self._timeout = timeout
        self._on_change = on_change
        self._decode = msgspec.json.Decoder(feed.kind.shape).decode
        self._attempt: asyncio.Timeout | None = None
        self._must_list = True
        self.version = ""
        self._synced = False
        """Listed at least once."""
        self.live = False
        self.lists = 0

    async def run(self) -> None:
        pause = 0.0
        while True:
            try:
                if self._must_list:
                    await self._list()
                started = time.monotonic()
                await self._watch()
                pause = 0.0
                # A proxy that ends every watch at once must not make this spin.
                await asyncio.sleep(started + 1 - time.monotonic())
            except (ClusterError, msgspec.DecodeError) as error:
                status = error.status if isinstance(error, ApiError) else 0
                if status in (401, 403) and not self._synced:
                    raise
                lost = status == 410 or _is_from_the_future(error)
                self._must_list |= lost or isinstance(error, msgspec.DecodeError)
                self._set_live(False)
                log.warning("watch down", extra={"kind": self.feed.kind.plural, "error": error})
                await asyncio.sleep(pause * random.uniform(0.5, 1))
                pause = min(max(pause * 2, 0.25), 5.0)

    def reconnect(self) -> None:
        if self._attempt and not self._attempt.expired():
            self._attempt.reschedule(0)

    async def _list(self) -> None:
        self.lists += 1
        unseen = set(self.feed.keys)
        async for page in pages(self._client, self.feed.kind):
            items = page.items or []
            for start in range(0, len(items), _SLICE):
                now = time.time()
                for item in items[start : start + _SLICE]:
                    unseen.discard(self.feed.put(item, now, not self._synced))
                await asyncio.sleep(0)
        for number, key in enumerate(unseen, 1):
            self.feed.drop(key, time.time())
            if number % _SLICE == 0:
                await asyncio.sleep(0)
        self.version = page.metadata.resource_version
        self._must_list = False
        self._synced = True
        self._set_live(True)

    async def _watch(self) -> None:
        """Until the server ends it. It sends a bookmark just before, so silence means trouble."""
        kind = self.feed.kind
        query: Query = {
            "watch": 1,
            "resourceVersion": self.version,
            "allowWatchBookmarks": "true",
            "timeoutSeconds": round(self._timeout),
        }
        silence = aiohttp.ClientTimeout(connect=5, sock_read=self._timeout + 3)
        audit = asyncio.create_task(self._audit(self.version, len(self.feed.keys)))
        try:
            async with (
                asyncio.timeout(None) as self._attempt,
                self._client.open(
                    "GET", kind.path(), query, headers=accept(kind, False), timeout=silence
                ) as response,
            ):
                await self._read(response.content)
        except TimeoutError:
            raise ClusterError("it has fallen behind or lost an event") from None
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
                now = time.time()
                for line in lines:
                    self._apply(_decode_event(line), now)
                self._on_change()
                if len(chunk) == _READ_BYTES:
                    await asyncio.sleep(0)
        finally:
            resumed.cancel()

    def _apply(self, event: _Event, now: float) -> None:
        if event.type == "ERROR":
            raise read_status(event.object)
        item: wire.Object
        if event.type == "BOOKMARK":
            item = msgspec.json.decode(event.object, type=wire.Object)
        else:
            item = shape = self._decode(event.object)
            key = self.feed.put(shape, now, False)
            if event.type == "DELETED":
                self.feed.drop(key, now)
        self.version = item.metadata.resource_version

    async def _audit(self, version: str, known: int) -> None:
        """A lost event leaves no trace in the stream, but it shows in the count."""
        try:
            wrong = await count_at(self._client, self.feed.kind, version) not in (None, known)
        except (ClusterError, msgspec.DecodeError) as error:
            wrong = _is_from_the_future(error)
        if wrong:
            self._must_list = True
            self.reconnect()

    def _set_live(self, live: bool) -> None:
        self.live = live
        self._on_change()


def _is_from_the_future(error: Exception) -> bool:
    """Our version is ahead of the server's, as it is after etcd was restored from a backup."""
    text = str(error)
    return "Too large resource version" in text or "future revision" in text
