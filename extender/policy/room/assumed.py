"""Pods that `/filter` has passed and the watch has not yet shown bound.

The scheduler never says which node it chose, and starts on the next pod at once. So a pod is
assumed to be on every node with a hold that it was passed for.
"""

from collections.abc import Iterator
from typing import NamedTuple

from extender.model.metric import Gauge
from extender.model.pod import Pod
from extender.model.resources import minus
from extender.model.settings import Settings
from extender.model.workload import Workload
from extender.policy.changes import Bound, Left, PodChange
from extender.policy.index import Index
from extender.policy.rule import Rule, observes
from extender.policy.state import State

Loads = dict[frozenset[str], dict[str, int]]
"""For a set of nodes, what the pods that may go to any of them ask for."""

TIME_TO_BIND = 5.0
_LONGEST = 60.0


class _Assumed(NamedTuple):
    pod: Pod
    nodes: frozenset[str]
    at: float


class AssumedPods(Rule):
    def __init__(self, settings: Settings, state: State) -> None:
        super().__init__(settings, state)
        self._pods: dict[str, _Assumed] = {}
        """Oldest first."""
        self._by_workload = Index[Workload, str, None]()
        self._loads: Loads = {}
        """One pod after another is passed for the same nodes, so their requests are summed."""
        self._queue_moved = 0.0

    def assume(self, pod: Pod, nodes: frozenset[str], now: float) -> None:
        self.forget(pod.uid)
        # Share the set with the pod before, so that finding its load compares no names.
        if self._pods and (last := next(reversed(self._pods.values())).nodes) == nodes:
            nodes = last
        self._pods[pod.uid] = _Assumed(pod, nodes, now)
        self._by_workload.put(pod.workload, pod.uid, None)
        if nodes:
            load = self._loads.setdefault(nodes, {})
            for resource, amount in pod.demand.resources.items():
                load[resource] = load.get(resource, 0) + amount

    def forget(self, uid: str) -> None:
        if assumed := self._pods.pop(uid, None):
            pod, nodes, _ = assumed
            self._by_workload.drop(pod.workload, uid)
            if nodes:
                self._loads[nodes] = minus(self._loads[nodes], pod.demand.resources)
                if not self._loads[nodes]["pods"]:
                    del self._loads[nodes]

    @observes(Bound, Left)
    def _settle(self, change: PodChange, now: float) -> None:
        if next(iter(self._pods), None) == change.pod.uid:
            self._queue_moved = now
        self.forget(change.pod.uid)

    def tick(self, now: float) -> tuple[()]:
        """Bindings queue behind the scheduler's rate limit, so a pod's time starts at the front."""
        while self._pods:
            pod, _, at = next(iter(self._pods.values()))
            if now < min(max(at, self._queue_moved) + TIME_TO_BIND, at + _LONGEST):
                break
            self.forget(pod.uid)
        return ()

    def loads(self, but: Pod) -> Loads:
        """A pod never counts against itself."""
        own = self._pods.get(but.uid)
        if not (own and own.nodes):
            return self._loads
        return self._loads | {own.nodes: minus(self._loads[own.nodes], own.pod.demand.resources)}

    def siblings(self, pod: Pod) -> int:
        others = self._by_workload.of(pod.workload)
        return len(others) - (pod.uid in others)

    def metrics(self, now: float) -> Iterator[Gauge]:
        yield Gauge("pods_in_flight", "Pods passed and not yet seen bound.", len(self._pods))
