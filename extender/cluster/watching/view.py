"""All the watches together: whether they can be trusted, and waiting for them to catch up."""

import asyncio
import contextlib
import gc
import logging
import math
import time
from collections.abc import Callable, Hashable
from dataclasses import dataclass

from extender.cluster.client import Client, ClusterError
from extender.cluster.clock import Clock
from extender.cluster.kinds import PODS, feeds
from extender.cluster.listing import get_one
from extender.cluster.watching.watch import Watch
from extender.model.bucket import TokenBucket
from extender.model.pod import Pod
from extender.policy.engine import Engine

log = logging.getLogger(__name__)

LONGEST_WAIT = 0.25
SHARE_OF_CLOCK = 0.1
MAX_LAG = 2.0
_MAX_CALLERS = 64


@dataclass(slots=True)
class _Caller:
    """One connection. Each has its own allowances, so none can use up the scheduler's."""

    patience: TokenBucket
    used: float = 0.0
    newer: tuple[float, Pod] | None = None
    """A pod from a request that the watch had not reached, and when it came."""


class View:
    def __init__(self, client: Client, engine: Engine, clock: Clock = time) -> None:
        self._client = client
        self._engine = engine
        self._clock = clock
        timeout = engine.settings.cluster.watch_timeout
        self.watches = [
            Watch(client, feed, timeout, self._changed, clock) for feed in feeds(engine)
        ]
        self._pods = next(watch for watch in self.watches if watch.feed.kind is PODS)
        self._waiters: dict[asyncio.Future[None], Callable[[], bool]] = {}
        self._callers: dict[Hashable, _Caller] = {}
        self._version = 0
        self._must_reach = (0, 0)
        """How many lists there had been, and a version known to exist. The watch is not trusted
        again until it has reached that version or listed anew."""
        self._stale_since = -math.inf
        self.waited = 0.0

    def stale_for(self) -> float:
        return 0.0 if self._engine.fresh else self._clock.monotonic() - self._stale_since

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            for watch in self.watches:
                tasks.create_task(watch.run())
            await self._watch_for_lag()

    def is_behind(self, pod: Pod, caller: Hashable) -> bool:
        """Whether something that bears on this pod is still on its way through a watch."""
        if pod.version > self._version:
            known = self._caller(caller)
            if known.newer is None or known.newer[1].version <= self._version:
                known.newer = (self._clock.monotonic(), pod)
        return self._engine.is_behind(pod)

    def _caller(self, caller: Hashable) -> _Caller:
        if caller not in self._callers:
            if len(self._callers) >= _MAX_CALLERS:
                del self._callers[min(self._callers, key=lambda key: self._callers[key].used)]
            self._callers[caller] = _Caller(TokenBucket(rate=SHARE_OF_CLOCK, burst=2.0))
        self._callers[caller].used = self._clock.monotonic()
        return self._callers[caller]

    async def wait_while(
        self, condition: Callable[[], bool], caller: Hashable, free: float = 0.0
    ) -> None:
        """Wait a moment at most, and over time for no more than a share of the clock.

        If the condition ends in time, the first `free` seconds do not count towards that share.
        """
        started, patience = self._clock.monotonic(), self._caller(caller).patience
        limit = min(LONGEST_WAIT, patience.available(started))
        if not self._engine.fresh or limit < 0.001:
            return
        done = asyncio.get_running_loop().create_future()
        self._waiters[done] = condition
        try:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(limit):
                    await done
        finally:
            del self._waiters[done]
            waited = self._clock.monotonic() - started
            patience.spend(waited if done.cancelled() else max(waited - free, 0.0))
            self.waited += waited

    def _changed(self) -> None:
        if self._pods.version.isdecimal():
            self._version = int(self._pods.version)
        caught_up = (self._pods.lists, self._version) >= self._must_reach
        fresh = caught_up and all(watch.live for watch in self.watches)
        if fresh != self._engine.fresh:
            if self._stale_since == -math.inf:
                # Spare each collection a walk over all that the first lists built. Only this once:
                # what is frozen and later ends in a cycle, as a broken connection does, is leaked.
                gc.freeze()
            self._stale_since = self._clock.monotonic()
            log.info("view is fresh" if fresh else "view is stale")
        self._engine.set_view(fresh, self._version)
        for done, condition in self._waiters.items():
            if not (done.done() or condition()):
                done.set_result(None)

    async def _watch_for_lag(self) -> None:
        """Notice a pod watch that is connected but seconds behind what the scheduler knows."""
        while True:
            await asyncio.sleep(0.25)
            # One look at a time, and the oldest connection's first.
            for caller in self._callers.values():
                if caller.newer and self._clock.monotonic() >= caller.newer[0] + MAX_LAG:
                    (_, pod), caller.newer = caller.newer, None
                    if pod.version > self._version:
                        await self._catch_up_with(pod)
                        break

    async def _catch_up_with(self, pod: Pod) -> None:
        if self._engine.fresh and await self._is_real(pod):
            self._must_reach = (self._pods.lists, pod.version)
            self._changed()
            self._pods.reconnect()

    async def _is_real(self, pod: Pod) -> bool:
        """A made-up request must not be able to turn the view stale."""
        try:
            actual = (await get_one(self._client, PODS, pod.namespace, pod.name)).metadata
        except (ClusterError, ValueError):
            return False
        return actual.uid == pod.uid and self._version < pod.version <= actual.version
