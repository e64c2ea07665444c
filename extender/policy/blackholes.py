"""Nodes that stay Ready and fail to allocate for one unrelated workload after another."""

from extender.model.memory import Likeness
from extender.model.pod import Pod
from extender.model.resources import Resources
from extender.model.workload import Workload
from extender.policy.bans import Bans
from extender.policy.index import Deadlines, Index
from extender.policy.settings import TabuSettings
from extender.policy.state import State

# A tenant can provoke any other reason at will, and so close nodes to everyone else.
ALLOCATION_FAILURES = ("UnexpectedAdmissionError", "TopologyAffinityError")

_Place = tuple[Likeness, str]


class BlackHoles:
    def __init__(self, settings: TabuSettings, state: State, bans: Bans) -> None:
        self._settings = settings
        self._state = state
        self._bans = bans
        self._suspicions = Index[_Place, Workload, tuple[float, Resources]]()
        self._witnesses = Index[_Place, Workload, None]()
        """The workloads on whose word a node was closed."""
        self._ends = Deadlines[tuple[_Place, Workload]]()

    def nodes(self) -> set[str]:
        return {
            node
            for subject, tabus in self._bans.by_subject.items()
            if isinstance(subject, Likeness)
            for node in tabus
        }

    def reject(self, pod: Pod, now: float) -> None:
        if pod.reason not in ALLOCATION_FAILURES:
            return
        self.expire(now)
        likeness = Likeness(pod.demand.extended)
        place = (likeness, pod.node)
        if hole := self._bans.by_node.of(pod.node).get(likeness):
            sizes = [hole.floor or {}, pod.demand.resources]
            self._witnesses.put(place, pod.workload, None)
        else:
            until = now + self._settings.black_hole_window
            self._suspicions.put(place, pod.workload, (until, pod.demand.resources))
            self._ends.add(until, (place, pod.workload))
            enough = len(self._suspicions[place]) >= self._settings.black_hole_workloads
            if not (enough and self._may_close(pod.node)):
                return
            suspicions = self._suspicions.pop(place)
            sizes = [size for _, size in suspicions.values()]
            self._witnesses[place] = dict.fromkeys(suspicions)
        self._bans.reject(likeness, pod.node, pod.reason, now, _smallest(sizes))

    def acquit(self, poison: Workload) -> None:
        """Withdraw what a workload said against nodes, now that it is known to fail anywhere."""
        for place in list(self._suspicions):
            self._suspicions.drop(place, poison)
        for place in [p for p, witnesses in self._witnesses.items() if poison in witnesses]:
            self._witnesses.drop(place, poison)
            if len(self._witnesses.of(place)) < self._settings.black_hole_workloads:
                self._bans.forget(place[1], place[0], "was blamed for a poison pod")

    def expire(self, now: float) -> None:
        for place, workload in self._ends.due(now):
            suspicion = self._suspicions.of(place).get(workload)
            if suspicion and suspicion[0] <= now:
                self._suspicions.drop(place, workload)
        for likeness, node in list(self._witnesses):
            if likeness not in self._bans.by_node.of(node):
                del self._witnesses[likeness, node]

    def _may_close(self, node: str) -> bool:
        limit = max(1, len(self._state.nodes) * self._settings.black_hole_percent // 100)
        return len(self.nodes() | {node}) <= limit


def _smallest(sizes: list[Resources]) -> Resources:
    floor = {name: min(size.get(name, 0) for size in sizes) for name in sizes[0]}
    return {name: least for name, least in floor.items() if least and name != "pods"}
