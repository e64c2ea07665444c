"""The leader keeps the nodes' `evictions` annotations."""

import asyncio
import logging

from msgspec.structs import replace

from extender.cluster.client import Client, ClusterError
from extender.cluster.clock import Clock
from extender.cluster.lease import Lease
from extender.cluster.writes import annotate_node
from extender.model import names
from extender.model.evictions import Eviction, read_evictions, write_evictions
from extender.model.memory import moment
from extender.model.pod import Pod
from extender.policy.engine import Engine

log = logging.getLogger(__name__)

_REST = 60.0


class LedgerWriter:
    """Each write returns once the watch shows it, so the gate never counts an eviction short."""

    def __init__(self, client: Client, engine: Engine, lease: Lease, clock: Clock) -> None:
        self._client = client
        self._engine = engine
        self._lease = lease
        self._clock = clock
        self._resting: dict[str, float] = {}
        self.count = 0

    async def add(self, node: str, eviction: Eviction) -> None:
        await self._write(node, [*self._on(node), eviction], if_unchanged=True)

    async def remove(self, node: str, eviction: Eviction) -> None:
        await self._write(node, [other for other in self._on(node) if other != eviction])

    async def replace(self, node: str, old: Eviction, new: Eviction) -> None:
        await self._write(node, [*(other for other in self._on(node) if other != old), new])

    async def release(self, pod: Pod) -> None:
        """No more victims will follow for this daemon pod, so stop keeping what was freed."""
        soon = moment(self._clock.time() + self._engine.settings.daemons.hold_after_eviction)
        await self._tidy(
            pod.target,
            [
                replace(one, held_until=min(one.held_until, soon))
                if one.daemonset == pod.workload.key and not one.refused
                else one
                for one in self._on(pod.target)
            ],
        )

    async def prune(self) -> None:
        now = self._clock.time()
        self._resting = {node: until for node, until in self._resting.items() if now < until}
        for node, needed in self._engine.evictions(now).items():
            await self._tidy(node, needed)

    async def _tidy(self, node: str, evictions: list[Eviction]) -> None:
        """Nothing depends on such a write, so a node that refuses it must not hold up the rest."""
        try:
            if node not in self._resting:
                await self._write(node, evictions)
        except ClusterError as error:
            self._resting[node] = self._clock.time() + _REST
            log.warning("cannot tidy the record of evictions", extra={"node": node, "error": error})

    def _on(self, name: str) -> tuple[Eviction, ...]:
        node = self._engine.nodes.get(name)
        return read_evictions(node.evictions) if node else ()

    async def _write(
        self, name: str, evictions: list[Eviction], if_unchanged: bool = False
    ) -> None:
        wanted, timeout = tuple(evictions), self._lease.write_timeout
        if wanted == self._on(name):
            return
        if not (self._lease.leading and name in self._engine.nodes):
            raise ClusterError(f"cannot record an eviction on node {name} any more")
        version = self._engine.nodes[name].version if if_unchanged else None
        value = write_evictions(wanted)
        await annotate_node(self._client, name, names.EVICTIONS, value, timeout, version)
        self.count += 1
        deadline = self._clock.monotonic() + timeout
        while self._on(name) != wanted:
            if self._clock.monotonic() > deadline:
                raise ClusterError(f"the watch does not show what was written to node {name}")
            await asyncio.sleep(0.01)
