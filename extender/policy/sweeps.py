"""Taking a refused pod through all of a large cluster.

The scheduler offers only a sample of the nodes, and takes no second one if all are refused. Its
next attempt starts further on, so the pod is woken until the samples bring no new node. They
cannot just be counted: parallel filtering leaves gaps in them, and makes them overlap.
"""

from collections.abc import Collection
from dataclasses import dataclass, field

from extender.policy.objection import Objection, Objections, Rule

SMALLEST_SAMPLE = 100
_REST = 60.0
_IDLE_ROUNDS = 2
"""Nodes that do not fit the pod are never offered, so give up after this many with nothing new."""


@dataclass(slots=True)
class _Sweep:
    seen: int = 0
    """A bit for each node. As sets, a backlog on 5,000 nodes would take gigabytes."""
    repeats: int = 0
    """Nodes offered since the last sample that had a new one."""
    ended: float | None = None
    soonest: dict[Rule, tuple[str, Objection]] = field(default_factory=dict)

    def has_rested(self, now: float) -> bool:
        """A busy cluster retries the pod all the time, and must not keep it sweeping."""
        deadlines = (why.until for _, why in self.soonest.values())
        return self.ended is not None and now >= min(self.ended + _REST, *deadlines)


class Sweeps:
    def __init__(self) -> None:
        self._sweeps: dict[str, _Sweep] = {}
        self._bits: dict[str, int] = {}

    def refuse(self, uid: str, refused: Objections, nodes: int, now: float) -> Objections | None:
        """None if there is more to see; else what to wait for, over all of the samples."""
        if len(refused) < SMALLEST_SAMPLE:
            return refused
        if len(self._bits) > 2 * nodes:  # Most of them are for nodes that have gone.
            self._bits.clear()
            self._sweeps.clear()
        sweep = self._sweeps.get(uid)
        if sweep is None or sweep.has_rested(now):
            sweep = self._sweeps[uid] = _Sweep()
        for node, objection in refused.items():
            known = sweep.soonest.get(objection.rule)
            if known is None or objection.until < known[1].until:
                sweep.soonest[objection.rule] = (node, objection)
        if sweep.ended is None:
            self._see(sweep, refused)
            count = sweep.seen.bit_count()
            if count < nodes and sweep.repeats < _IDLE_ROUNDS * count:
                return None
            sweep.ended = now
        return dict(sweep.soonest.values())

    def forget(self, uid: str) -> None:
        self._sweeps.pop(uid, None)

    def _see(self, sweep: _Sweep, sample: Collection[str]) -> None:
        seen = sweep.seen
        for node in sample:
            seen |= 1 << self._bits.setdefault(node, len(self._bits))
        sweep.repeats = sweep.repeats + len(sample) if seen == sweep.seen else 0
        sweep.seen = seen
