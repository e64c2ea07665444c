"""Nodes that stay Ready and fail to allocate for one unrelated workload after another."""

from typing import NamedTuple

from extender.model.duration import spell_duration
from extender.model.event import Event
from extender.model.memory import PodsLike, Tabu
from extender.model.objection import Cause
from extender.model.pod import Pod
from extender.model.reports import some
from extender.model.resources import Resources, smallest
from extender.policy.changes import Rejected
from extender.policy.index import Index
from extender.policy.rule import Events, observes
from extender.policy.tabu.store import TabuRule, Tabus

# A tenant can provoke any other reason at will, and so close nodes to everyone else.
ALLOCATION_FAILURES = ("UnexpectedAdmissionError", "TopologyAffinityError")

_Place = tuple[str, PodsLike]


class _Witness(NamedTuple):
    at: float
    size: Resources
    name: str


class BlackHoles(TabuRule):
    def __init__(self, tabus: Tabus) -> None:
        super().__init__(tabus)
        self._witnesses = Index[_Place, str, _Witness]()
        """Towards the next quorum, by the workload's key."""
        self._founders: dict[_Place, set[str]] = {}
        """The workloads on whose word a node was closed."""

    @observes(Rejected)
    def _count(self, change: Rejected, now: float) -> Events:
        pod, settings = change.pod, self.settings.tabu
        if pod.reason not in ALLOCATION_FAILURES or pod.node not in self.state.nodes:
            return
        top, place = self.state.top(pod.workload), (pod.node, PodsLike(pod.demand.extended))
        if self.tabus.poisoned_nodes(pod):
            yield from self._withdraw(top.key, now)
            return
        if pod.placement.names_one_node:
            return
        for hole in self.tabus.met_by(pod, [Cause.BLACK_HOLE]):
            if now < hole.forbidden_until:
                return
            if now < hole.forbidden_until + settings.black_hole_window:
                yield self._close(pod, hole.repeats + 1, hole.floor, hole.evidence, hole.since, now)
                return

        self._forget_old(place, now)
        self._witnesses.put(place, top.key, _Witness(now, pod.demand.resources, str(top)))
        witnesses = self._witnesses[place]
        if len(witnesses) < settings.black_hole_workloads:
            return
        evidence = f"rejected {some(w.name for w in witnesses.values())} ({pod.reason})"
        if not self.tabus.may_blame(pod.node, now):
            yield from self.tabus.over_cap(pod.node, evidence, now)
            return
        self._founders[place] = set(self._witnesses.pop(place))
        yield self._close(
            pod, 1, smallest([w.size for w in witnesses.values()]), evidence, now, now
        )

    def _close(
        self,
        pod: Pod,
        repeats: int,
        floor: Resources | None,
        evidence: str,
        since: float,
        now: float,
    ) -> Event:
        settings = self.settings.tabu
        ban = settings.node_backoff(repeats)
        tabu = Tabu(
            Cause.BLACK_HOLE,
            PodsLike(pod.demand.extended),
            pod.reason,
            repeats,
            at=now,
            forbidden_until=now + ban,
            avoided_until=now + ban + settings.avoid_after_rejection,
            floor=floor,
            since=since,
            evidence=evidence,
        )
        self.tabus.put(pod.node, tabu)
        done = f"forbidden to {tabu.whom} for {spell_duration(ban)}, then tried again"
        message = f"Node {pod.node} {tabu.story}. {self.tabus.consequence(pod, done)}"
        return self.tabus.event(pod.node, tabu, "BlackHole", message)

    def _withdraw(self, poison: str, now: float) -> Events:
        """What a workload said against nodes, now that it is known to fail anywhere."""
        for place in list(self._witnesses):
            self._witnesses.drop(place, poison)
        for (node, like), founders in list(self._founders.items()):
            hole = self.tabus.by_node.of(node).get((Cause.BLACK_HOLE, like))
            if hole and poison in founders and hole.repeats == 1:
                yield self.tabus.end(node, hole, "was blamed for a poison pod", now)

    def _forget_old(self, place: _Place, now: float) -> None:
        for key, witness in list(self._witnesses.of(place).items()):
            if witness.at + self.settings.tabu.black_hole_window <= now:
                self._witnesses.drop(place, key)

    def tick(self, now: float) -> tuple[()]:
        for place in list(self._witnesses):
            self._forget_old(place, now)
        for node, like in list(self._founders):
            if (Cause.BLACK_HOLE, like) not in self.tabus.by_node.of(node):
                del self._founders[node, like]
        return ()
