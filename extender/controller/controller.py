"""The background half of the service: the view, the Lease, and the loops that write."""

import asyncio
import logging

from extender.cluster.client import ApiError, Client
from extender.cluster.lease import Lease
from extender.cluster.rights import WRITE_EVENTS, Right, check_rights, to_lead
from extender.cluster.watching.view import View
from extender.controller.daemons import DaemonReporter
from extender.controller.events import EventWriter
from extender.controller.evictions import Evictor
from extender.controller.heap import trim_heap
from extender.controller.memory import MemoryWriter
from extender.controller.upkeep import Waker, keep_up
from extender.policy.engine import Engine

log = logging.getLogger(__name__)


class Controller:
    def __init__(self, client: Client, engine: Engine) -> None:
        self._client = client
        self._engine = engine
        self._contends = False
        self.view = View(client, engine)
        self.lease = Lease(client, engine.settings)
        self.waker = Waker(client, engine)
        self.memory = MemoryWriter(client, engine, self.lease)
        self.events = EventWriter(client, engine, self.lease)
        self.evictor = Evictor(client, engine, self.lease)
        self.daemons = DaemonReporter(engine, self.lease)

    async def run(self) -> None:
        settings = self._engine.settings
        # A dry run may have only the rights to read. It then never leads, and only logs.
        needed = {*to_lead(settings.cluster.lease_namespace), *WRITE_EVENTS}
        self._contends = needed <= await self._await_rights()
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self.view.run())
            tasks.create_task(keep_up(self._engine))
            tasks.create_task(trim_heap())
            for loop in (self.waker, self.memory, self.events, self.evictor, self.daemons):
                tasks.create_task(loop.run())
            if self._contends:
                await self.lease.run(self.view.stale_for)

    async def hand_over(self) -> None:
        """After `run` was cancelled: free the Lease, and leave no pod waiting on this process."""
        if self._contends:
            await asyncio.gather(self.lease.release(), self.waker.wake(even_if_early=True))

    async def _await_rights(self) -> frozenset[Right]:
        """An API server that is down is waited for; one that says no is the user's to mend."""
        while True:
            try:
                return await check_rights(self._client, self._engine.settings)
            except ApiError as error:
                if error.status in (401, 403, 404):
                    raise
                log.warning("waiting for the API server", extra={"error": error})
                await asyncio.sleep(2)
