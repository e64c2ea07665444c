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
        while True:
            async for change in in_slices(
                self._engine.unsaved_memory() if self._may_write() else ()
            ):
                if not (change and self._may_write()):
                    continue
                name = change[0].name
                try:
                    await write_node_memory(self._client, *change, self._lease.write_timeout)
                    self.count += 1
                except ClusterError as error:
                    if error.status not in (404, 409):
                        log.warning("cannot write memory", extra={"node": name, "error": error})
                await asyncio.sleep(1 / WRITES_PER_SECOND)
            await asyncio.sleep(0.1)

    def _may_write(self) -> bool:
        return self._lease.leading and self._engine.fresh and not self._engine.settings.dry_run
