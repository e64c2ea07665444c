"""Keeping the replacement of an evicted pod off its node, without stacking replicas."""

from collections import Counter
from collections.abc import Set

from extender.model.duration import spell_duration
from extender.model.pod import Pod, Trouble
from extender.model.workload import Workload
from extender.policy.index import Deadlines, Index
from extender.policy.notices import Notices
from extender.policy.objection import Objection, Objections, Rule
from extender.policy.offer import Offer
from extender.policy.settings import TabuSettings
from extender.policy.state import State


class Avoidance:
    def __init__(self, settings: TabuSettings, state: State, notices: Notices) -> None:
        self._duration = settings.avoid_after_eviction
        self._state = state
        self._notices = notices
        self.pressure = Index[Workload, str, Objection]()
        self.evicted = Index[Workload, str, Objection]()
        # Nothing links a replacement to its predecessor, so all of a workload's evicted nodes
        # are avoided until as many pods have bound as were evicted.
        self._unreplaced = Counter[Workload]()
        self._ends = Deadlines[tuple[Workload, str]]()

    def evict(self, pod: Pod, now: float) -> None:
        workload, until = pod.workload, now + self._duration
        if pod.trouble is Trouble.PRESSURE:
            how, long = "under node pressure", f"for {spell_duration(self._duration)}"
            index, rule = self.pressure, Rule.PRESSURE
        else:
            how, long = "through the Eviction API", "by its replacement"
            index, rule = self.evicted, Rule.EVICTED
            self._unreplaced[workload] += 1
        index.put(workload, pod.node, Objection(rule, until, f"pod {pod} was evicted {how}"))
        self._ends.add(until, (workload, pod.node))
        message = f"Pod {pod.name} was evicted {how}. Node {pod.node} is avoided {long}."
        self._notices.tell(self._state.top(workload), "NodeAvoided", message, topic=pod.node)

    def bind(self, pod: Pod) -> None:
        if pod.workload in self._unreplaced:
            self._unreplaced[pod.workload] -= 1
            if not self._unreplaced[pod.workload]:
                for node in list(self.evicted.of(pod.workload)):
                    self._end(self.evicted, pod.workload, node)

    def expire(self, now: float) -> None:
        for workload, node in self._ends.due(now):
            for index in (self.pressure, self.evicted):
                if (objection := index.of(workload).get(node)) and objection.until <= now:
                    self._end(index, workload, node)

    def _end(self, index: Index[Workload, str, Objection], workload: Workload, node: str) -> None:
        index.drop(workload, node)
        if workload not in self.evicted:
            del self._unreplaced[workload]
        message = f"Node {node} is no longer avoided after an eviction."
        self._notices.tell(self._state.top(workload), "TabuEnded", message, topic=node)

    def after_pressure(self, pod: Pod, offer: Offer, now: float) -> Objections:
        return _current(self.pressure, pod, offer, now)

    def after_eviction(self, pod: Pod, offer: Offer, now: float) -> Objections:
        return _current(self.evicted, pod, offer, now)

    def crowded(self, pod: Pod, offer: Offer, avoided: Set[str], unseen: int) -> set[str]:
        """Nodes that run more of the workload's pods than an avoided node does.

        `unseen` replicas have been passed but not yet seen bound, so they could be on any node.
        """
        counts = Counter(replica.node for replica in self._state.replicas(pod.workload))
        allowed = min(counts[node] for node in avoided) - unseen
        return {node for node in offer.names if counts[node] > allowed}


def _current(
    index: Index[Workload, str, Objection], pod: Pod, offer: Offer, now: float
) -> Objections:
    nodes = index.get(pod.workload)
    if not nodes:
        return {}
    return {node: nodes[node] for node in offer.among(nodes.keys()) if now < nodes[node].until}
