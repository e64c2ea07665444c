"""The leader writes each node's tabus into its annotation, at a fixed pace."""

import asyncio
import logging

from extender.cluster.client import Client, ClusterError
from extender.cluster.lease import Lease
from extender.cluster.writes import write_node_memory
from extender.controller.slices import in_slices
from extender.policy.engine import Engine

log = logging.getLogger(__name__)

WRITES_PER_SECOND = 4


class MemoryWriter:
    def __init__(self, client: Client, engine: Engine, lease: Lease) -> None:
        self._client = client
        self._engine = engine
        self._lease = lease
        self.count = 0

    async def run(self) -> None:
        memory = self._engine.memory
        while True:
            async for name in in_slices(memory.suspects() if self._may_write() else ()):
                if not (self._may_write() and (change := memory.unsaved(name))):
                    continue
                try:
                    await write_node_memory(self._client, *change, self._lease.write_timeout)
                    self.count += 1
                except ClusterError as error:
                    if getattr(error, "status", 0) not in (404, 409):
                        log.warning("cannot write memory", extra={"node": name, "error": error})
                await asyncio.sleep(1 / WRITES_PER_SECOND)
            await asyncio.sleep(0.1)

    def _may_write(self) -> bool:
        return self._lease.leading and self._engine.state.fresh
