"""All the watches together: whether they can be trusted, and waiting for them to catch up."""

import asyncio
import contextlib
import gc
import logging
import math
import time
from collections import deque
from collections.abc import Callable

from extender.cluster.client import Client, ClusterError
from extender.cluster.kinds import PODS, feeds
from extender.cluster.listing import get_one
from extender.cluster.watch import Watch
from extender.model.pod import Pod
from extender.policy.allowance import Allowance
from extender.policy.engine import Engine

log = logging.getLogger(__name__)

LONGEST_WAIT = 0.25
SHARE_OF_CLOCK = 0.1
MAX_LAG = 2.0
_MAX_NEWER = 16


class View:
    def __init__(self, client: Client, engine: Engine) -> None:
        self._client = client
        self._engine = engine
        self._state = engine.state
        timeout = engine.settings.cluster.watch_timeout
        self.watches = [Watch(client, feed, timeout, self._changed) for feed in feeds(engine)]
        self._pods = next(watch for watch in self.watches if watch.feed.kind is PODS)
        self._waiters: dict[asyncio.Future[None], Callable[[], bool]] = {}
        self._patience = Allowance(rate=SHARE_OF_CLOCK, burst=2.0)
        self._newer = deque[tuple[float, Pod]]()
        """Pods from requests that the watch had not reached, and when they came."""
        self._owed = (0, 0)
        """How many lists there had been, and a version known to exist. The watch is not trusted
        again until it has reached that version or listed anew."""
        self._stale_since = -math.inf
        self.waited = 0.0

    def stale_for(self) -> float:
        return 0.0 if self._state.fresh else time.monotonic() - self._stale_since

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            for watch in self.watches:
                tasks.create_task(watch.run())
            await self._watch_for_lag()

    def is_behind(self, pod: Pod) -> bool:
        """Whether something that bears on this pod is still on its way through a watch.

        One ordered watch carries both a failure and the replacement it causes. So once the watch
        has shown the replacement, it has shown the failure.
        """
        state = self._state
        if pod.version > state.pod_version and len(self._newer) < _MAX_NEWER:
            self._newer.append((time.monotonic(), pod))
        if pod.uid in state.pods:
            return state.lacks_owner(pod.workload)
        return state.is_ahead(pod)

    async def wait_while(self, condition: Callable[[], bool]) -> None:
        """Wait a moment at most, and over time for no more than a share of the clock."""
        started = time.monotonic()
        limit = min(LONGEST_WAIT, self._patience.available(started))
        if not self._state.fresh or limit < 0.001:
            return
        done = asyncio.get_running_loop().create_future()
        self._waiters[done] = condition
        try:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(limit):
                    await done
        finally:
            del self._waiters[done]
            waited = time.monotonic() - started
            self._patience.spend(waited)
            self.waited += waited

    def _changed(self) -> None:
        state = self._state
        if self._pods.version.isdecimal():
            state.pod_version = int(self._pods.version)
        caught_up = (self._pods.lists, state.pod_version) >= self._owed
        fresh = caught_up and all(watch.live for watch in self.watches)
        if fresh != state.fresh:
            if self._stale_since == -math.inf:
                # Spare each collection a walk over all that the first lists built. Only this once:
                # what is frozen and later ends in a cycle, as a broken connection does, is leaked.
                gc.freeze()
            self._stale_since = time.monotonic()
            self._engine.set_fresh(fresh)
            log.info("view is fresh" if fresh else "view is stale")
        for done, condition in self._waiters.items():
            if not (done.done() or condition()):
                done.set_result(None)

    async def _watch_for_lag(self) -> None:
        """Notice a pod watch that is connected but seconds behind what the scheduler knows."""
        while True:
            await asyncio.sleep(0.25)
            while self._newer and self._newer[0][1].version <= self._state.pod_version:
                self._newer.popleft()
            if self._newer and time.monotonic() >= self._newer[0][0] + MAX_LAG:
                _, pod = self._newer.popleft()
                if self._state.fresh and await self._is_real(pod):
                    self._owed = (self._pods.lists, pod.version)
                    self._changed()
                    self._pods.reconnect()

    async def _is_real(self, pod: Pod) -> bool:
        """A made-up request must not be able to turn the view stale."""
        try:
            actual = (await get_one(self._client, PODS, pod.namespace, pod.name)).metadata
        except (ClusterError, ValueError):
            return False
        return actual.uid == pod.uid and self._state.pod_version < pod.version <= actual.version
