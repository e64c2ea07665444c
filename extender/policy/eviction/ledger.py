"""Our evictions so far, as the nodes' annotations record them. Every limit is counted from here."""

from collections import Counter
from collections.abc import Iterable

from extender.model.evictions import Eviction, read_evictions
from extender.model.settings import Settings
from extender.model.workload import Workload
from extender.policy.changes import NodeChanged
from extender.policy.rule import Rule, observes
from extender.policy.state import State

WINDOW = 3600.0
_PATIENCE = 30.0
"""How long an eviction may take to show on the watch."""


class Ledger(Rule):
    def __init__(self, settings: Settings, state: State) -> None:
        super().__init__(settings, state)
        self.by_node: dict[str, tuple[Eviction, ...]] = {}
        """A deleted node's stay, since its victims may still be without a place."""

    @observes(NodeChanged)
    def _read(self, change: NodeChanged, now: float) -> None:
        if change.new and (evictions := read_evictions(change.new.evictions)):
            self.by_node[change.name] = evictions
        elif change.new:
            self.by_node.pop(change.name, None)

    def homeless(self, evictions: Iterable[Eviction], now: float) -> Counter[Workload]:
        """By workload, the victims whose replacement has no node."""
        victims, had = Counter[Workload](), Counter[Workload]()
        gone = set()
        for eviction in evictions:
            victim = self.state.pods.get(eviction.victim)
            stayed = victim and not victim.deleting and now >= eviction.at.timestamp() + _PATIENCE
            if not (eviction.refused or stayed):
                victims[workload := eviction.owner] += 1
                had[workload] = max(had[workload], eviction.replicas)
                gone.add(eviction.victim)
        missing = Counter[Workload]()
        for workload in victims:
            owner = self.state.owner(workload)
            placed = sum(1 for p in self.state.replicas(workload) if p.node and p.uid not in gone)
            missing[workload] = min(had[workload], owner.desired if owner else 0) - placed
        return missing & victims

    def needed(self, node: str, now: float) -> list[Eviction]:
        return [
            eviction
            for eviction in self.by_node[node]
            if now < eviction.at.timestamp() + WINDOW or self.homeless([eviction], now)
        ]

    def tick(self, now: float) -> tuple[()]:
        for node in [node for node in self.by_node if node not in self.state.nodes]:
            if not self.needed(node, now):
                del self.by_node[node]
        return ()
