"""Taking a refused pod through all of a large cluster.

The scheduler offers only a sample of the nodes, and takes no second one if all are refused. Its
next attempt starts further on, so the pod is woken until it has been offered every node.
"""

from dataclasses import dataclass, field

from extender.policy.objection import Objection, Objections, Rule

SMALLEST_SAMPLE = 100
_REST = 60.0


@dataclass(slots=True)
class _Sweep:
    began: float
    seen: int = 0
    soonest: dict[Rule, tuple[str, Objection]] = field(default_factory=dict)


class Sweeps:
    def __init__(self) -> None:
        self._sweeps: dict[str, _Sweep] = {}

    def refuse(self, uid: str, refused: Objections, nodes: int, now: float) -> Objections | None:
        """None if there is more to see; else what to wait for, over all of the samples."""
        if len(refused) < SMALLEST_SAMPLE:
            return refused
        sweep = self._sweeps.get(uid)
        # A busy cluster retries the pod all the time, and must not keep it sweeping.
        if sweep is None or (sweep.seen >= nodes and now >= _end_of_rest(sweep)):
            sweep = self._sweeps[uid] = _Sweep(now)
        sweep.seen += len(refused)
        for node, objection in refused.items():
            known = sweep.soonest.get(objection.rule)
            if known is None or objection.until < known[1].until:
                sweep.soonest[objection.rule] = (node, objection)
        return dict(sweep.soonest.values()) if sweep.seen >= nodes else None

    def forget(self, uid: str) -> None:
        self._sweeps.pop(uid, None)


def _end_of_rest(sweep: _Sweep) -> float:
    return min(sweep.began + _REST, *(why.until for _, why in sweep.soonest.values()))
