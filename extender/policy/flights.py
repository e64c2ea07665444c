"""Pods that `/filter` has passed and the watch has not yet shown bound.

The scheduler never says which node it chose, and starts on the next pod at once. So a pod counts
on every owing node that it was passed for.
"""

from collections.abc import Collection, Iterator
from contextlib import contextmanager

from msgspec import Struct

from extender.model.pod import Pod
from extender.model.workload import Workload
from extender.policy.index import Index
from extender.policy.objection import Rule
from extender.policy.wakeups import Wakeups

FLIGHT_TIME = 5.0


class _Flight(Struct, gc=False):
    pod: Pod
    nodes: Collection[str]
    until: float


class Flights:
    def __init__(self, wakeups: Wakeups) -> None:
        self._wakeups = wakeups
        self._flights: dict[str, _Flight] = {}
        """Oldest first."""
        self._by_workload = Index[Workload, str, None]()
        self._users: dict[str, int] = {}
        self.load: dict[str, dict[str, int]] = {}
        """By resource and node, what the pods in flight may take."""

    def __len__(self) -> int:
        return len(self._flights)

    def depart(self, pod: Pod, owing: Collection[str], now: float) -> None:
        self.land(pod.uid)
        flight = self._flights[pod.uid] = _Flight(pod, owing, now + FLIGHT_TIME)
        self._by_workload.put(pod.workload, pod.uid, None)
        self._count(flight, 1)

    def land(self, uid: str) -> None:
        if flight := self._flights.pop(uid, None):
            self._by_workload.drop(flight.pod.workload, uid)
            self._count(flight, -1)
            if flight.nodes:
                self._wakeups.lift(Rule.IN_FLIGHT)

    def expire(self, now: float) -> None:
        while self._flights:
            oldest = next(iter(self._flights.values()))
            if now < oldest.until:
                break
            self.land(oldest.pod.uid)

    def siblings(self, pod: Pod) -> int:
        others = self._by_workload.of(pod.workload)
        return len(others) - (pod.uid in others)

    @contextmanager
    def without(self, uid: str) -> Iterator[None]:
        """A pod never counts against itself."""
        own = self._flights.get(uid)
        if own:
            self._count(own, -1)
        try:
            yield
        finally:
            if own:
                self._count(own, 1)

    def _count(self, flight: _Flight, sign: int) -> None:
        if not flight.nodes:
            return
        for resource, amount in flight.pod.demand.resources.items():
            users = self._users[resource] = self._users.get(resource, 0) + sign
            if not users:
                del self._users[resource], self.load[resource]
                continue
            load = self.load.setdefault(resource, {})
            change = sign * amount
            for node in flight.nodes:
                load[node] = load.get(node, 0) + change
