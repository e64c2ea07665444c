"""What every replica does by the clock: drop what has run out, and wake the pods it refused."""

import asyncio
import logging
import time

from extender.cluster.client import Client, ClusterError
from extender.cluster.writes import wake_scheduler
from extender.controller.slices import in_slices
from extender.policy.engine import Engine

log = logging.getLogger(__name__)

TICK = 0.1
WAKE_INTERVAL = 0.5


async def keep_up(engine: Engine) -> None:
    while True:
        engine.expire(time.time())
        async for node in in_slices(engine.holds.outdated(time.time())):
            engine.holds.refresh(node, time.time())
        await asyncio.sleep(TICK)


class Waker:
    def __init__(self, client: Client, engine: Engine) -> None:
        self._client = client
        self._engine = engine
        self.count = 0

    async def run(self) -> None:
        while True:
            woke = await self.wake(time.time())
            await asyncio.sleep(WAKE_INTERVAL if woke else TICK)

    async def wake(self, now: float) -> bool:
        wakeups = self._engine.wakeups
        node = next(iter(self._engine.state.nodes), None)  # Any node will do.
        if node is None or not (due := wakeups.take_due(now)):
            return False
        try:
            await wake_scheduler(self._client, node)
        except ClusterError as error:
            log.warning("cannot wake the scheduler", extra={"error": error})
            for uid in filter(self._engine.state.is_unbound, due):
                wakeups.wake(uid)
        else:
            self.count += 1
        return True
