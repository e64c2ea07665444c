"""Refusing a pod the room that a node's expected daemon pods need."""

import itertools
import math
from collections.abc import Iterator, Set

from extender.model.candidates import Candidates
from extender.model.event import Event
from extender.model.metric import Gauge
from extender.model.objection import Cause, Objection, Objections, Weight
from extender.model.pod import Pod
from extender.model.resources import Resources, shortfall, total
from extender.policy.changes import Bound, DaemonSetChanged, NodeChanged, PodChanged, Untainted
from extender.policy.index import Deadlines, Index
from extender.policy.room.assumed import TIME_TO_BIND, AssumedPods, Loads
from extender.policy.room.expected import Expected, ExpectedPods
from extender.policy.room.spare import Column, Hold, hold_on
from extender.policy.rule import Events, Rule, observes

_NONE = frozenset[str]()
_SPOT_CHECKS = 8
"""A pod that had to wait for room is seldom offered more nodes."""


class Holds(Rule):
    """Keeps a Hold for each node, and works it out again after any change that names the node."""

    refuses = True

    def __init__(self, expected: ExpectedPods, assumed: AssumedPods) -> None:
        super().__init__(expected.settings, expected.state)
        self._expected = expected
        self._assumed = assumed
        self._holds: dict[str, Hold] = {}
        self._spare = Index[Column, str, int]()
        """By column, so that a request costs one pass a resource however many nodes have holds."""
        self._expecting: dict[str, list[Expected]] = {}
        self._outdated: set[str] = set()
        self._reviews: dict[str, float] = {}
        """Nodes that expect a daemon pod, even one that does not fit, and when to look again."""
        self._deadlines = Deadlines[str]()
        self._sizes_version = 0
        self._asked: tuple[Candidates | None, frozenset[str]] = (None, _NONE)
        """One request asks several times which of its candidates have a hold."""

    def assess(self, pod: Pod, candidates: Candidates, now: float) -> Objections:
        nodes = self._with_holds(candidates, now)
        if not nodes:
            return {}
        holds, crowded = self._holds, set[str]()
        refused: Objections = {}
        # The members of a gang wait for each other, unbound.
        loads = {} if pod.gang else self._assumed.loads(but=pod)
        changes = self._changes(pod, candidates, nodes)
        for (rank, resource), spare in self._spare.items():
            wanted = pod.demand.resources.get(resource)
            if not wanted or rank < pod.priority:
                continue
            if changes:
                changed = changes.keys() & spare.keys()
                spare = spare | {n: spare[n] + changes[n].get(resource, 0) for n in changed}
            most = wanted + sum(load.get(resource, 0) for load in loads.values())
            if min(spare.values()) >= most:
                continue
            tight = {n: left - wanted for n, left in spare.items() if left < most and n in nodes}
            refused |= {n: holds[n].objections[rank] for n, left in tight.items() if left < 0}
            crowded |= _filled(tight, resource, loads)
        for node in nodes if pod.demand.ports else ():
            hold = holds[node]
            for one, size in hold.held:
                if one.rank >= pod.priority and size.clash(pod.demand):
                    refused[node] = hold.objections[one.rank]
        return dict.fromkeys(crowded, _in_flight(now)) | refused if crowded else refused

    def _changes(self, pod: Pod, candidates: Candidates, nodes: Set[str]) -> dict[str, Resources]:
        """What preemption would free on each node, less what is kept for nominated pods."""
        changes: dict[str, Resources] = {
            # A terminating daemon pod's room is already counted as its successor's.
            node: total(v.demand.resources for v in victims if not (v.daemon and v.deleting))
            for node, victims in candidates.victims.items()
        }
        for node in self.state.nominated.keys() & nodes if self.state.nominated else ():
            kept = total(p.demand.resources for p in self.state.rivals(pod, node) if not p.daemon)
            changes[node] = total([changes.get(node, {}), {r: -n for r, n in kept.items()}])
        return changes

    def reserve(self, pod: Pod, passed: Candidates, now: float) -> None:
        nodes = self._with_holds(passed, now)
        if pod.daemon and pod.target in nodes:
            counted = (one.daemonset.key for one, _ in self._holds[pod.target].held)
            nodes = _NONE if pod.workload.key in counted else nodes
        self._assumed.assume(pod, nodes, now)

    def unreserve(self, pod: Pod) -> None:
        self._assumed.forget(pod.uid)

    def is_offered_unseen_room(self, pod: Pod, candidates: Candidates, now: float) -> bool:
        """Whether a retry shows that the scheduler has seen a pod go, perhaps a daemon's."""
        if not pod.unschedulable or pod.daemon or not self.state.daemonsets:
            return False
        held, nodes = self._with_holds(candidates, now), self.state.nodes
        others = (name for name in candidates.names if name not in held and name in nodes)
        return any(self._is_too_full(name, pod) for name in itertools.islice(others, _SPOT_CHECKS))

    def _is_too_full(self, name: str, pod: Pod) -> bool:
        state, demand = self.state, pod.demand
        used = state.requested.get(name, {})
        short = shortfall(demand.resources, state.nodes[name].allocatable, used)
        # Only in what a daemon has: the scheduler may be set to ignore other resources.
        return bool(short or demand.ports) and any(
            not short.keys().isdisjoint(resident.demand.resources) or demand.clash(resident.demand)
            for resident in state.residents.of(name).values()
            if resident.daemon
        )

    @observes(Bound)
    def _warn_if_taken(self, change: Bound, now: float) -> Events:
        pod = change.pod
        if pod.daemon or self.settings.dry_run or self.settings.serves(pod.scheduler):
            return
        objection = self.assess(pod, Candidates(lambda: [pod.node]), now).get(pod.node)
        if objection and objection.cause is Cause.HOLD:
            message = (
                f"Pod {pod} took room held on node {pod.node}. It was placed by {pod.scheduler}, "
                "which is not in daemons.schedulers and so is taken not to ask this extender."
            )
            for one, _ in self._holds[pod.node].held:
                subject = one.daemonset.reference
                yield Event(subject, "HeldRoomTaken", message, True, node=pod.node, cause="hold")

    @observes(PodChanged)
    def _on_pod(self, change: PodChanged, now: float) -> None:
        old, new = change.old, change.new
        pod = new or old
        if pod is None or not (node := pod.node or pod.target):
            return
        if pod.daemon:
            # One that is first seen running is no sign that another will come.
            if old or pod.deleting or not pod.node or node in self._reviews:
                self._outdate(node, pod.target or node)
        elif node in self._expecting and not (old and new and _room(old) == _room(new)):
            self._outdated.add(node)

    @observes(NodeChanged, Untainted)
    def _on_node(self, change: NodeChanged | Untainted, now: float) -> None:
        self._outdate(change.name)

    @observes(DaemonSetChanged)
    def _on_daemonset(self, change: DaemonSetChanged, now: float) -> None:
        if not (change.old and change.new and change.old.same_spec(change.new)):
            self._outdate(*self._reviews, *self.state.pending_daemons)

    def _outdate(self, *nodes: str) -> None:
        """Not only their room may have changed, but also which daemon pods they expect."""
        self._outdated.update(nodes)
        for node in nodes:
            self._expecting.pop(node, None)

    def tick(self, now: float) -> Iterator[None]:
        self._asked = (None, _NONE)  # It keeps a request's body alive.
        # A node that is offered first is refreshed there and then.
        for node in list(self._due(now)) if self.state.fresh else ():
            if node in self._outdated:
                self._refresh(node, now)
                yield None
        # A set never shrinks, and to walk one that once had every node costs a third of a call.
        self._outdated = self._outdated.copy()

    def _due(self, now: float) -> set[str]:
        self._outdate(*self._deadlines.due(now))
        if self._sizes_version != self._expected.sizes.version:
            self._sizes_version = self._expected.sizes.version
            self._outdate(*self._reviews)
        return self._outdated

    def _with_holds(self, candidates: Candidates, now: float) -> frozenset[str]:
        if not (self.state.fresh and (self._reviews or self._outdated)):
            return _NONE
        for node in list(candidates.among(self._due(now))):
            self._refresh(node, now)
        if self._asked[0] is not candidates:
            self._asked = candidates, frozenset(candidates.among(self._holds.keys()))
        return self._asked[1]

    def _refresh(self, name: str, now: float) -> None:
        self._outdated.discard(name)
        self._asked = (None, _NONE)
        old = self._holds.pop(name, None)
        expected = self._expecting.get(name) or self._look_again(name, now)
        for column in old.spare if old else ():
            self._spare.drop(column, name)
        if expected and (hold := hold_on(self.state, self.state.nodes[name], expected, old)):
            self._holds[name] = hold
            for column, amount in hold.spare.items():
                self._spare.put(column, name, amount)

    def _look_again(self, name: str, now: float) -> list[Expected]:
        expected, review = self._expected.on(name, now)
        if expected:
            self._expecting[name] = expected
        if review == math.inf:
            self._reviews.pop(name, None)
        elif review != self._reviews.get(name):
            self._reviews[name] = review
            self._deadlines.add(review, name)
        return expected

    def metrics(self, now: float) -> Iterator[Gauge]:
        yield Gauge("holds", "Nodes with room held for a daemon pod.", len(self._holds))


def _filled(left: dict[str, int], resource: str, loads: Loads) -> set[str]:
    """The nodes that have enough left, but not if the assumed pods go there."""
    remaining = {node: amount for node, amount in left.items() if amount >= 0}
    filled = set()
    for nodes, load in loads.items():
        taken = load.get(resource, 0)
        for node in nodes.intersection(remaining) if taken else ():
            remaining[node] -= taken
            if remaining[node] < 0:
                del remaining[node]
                filled.add(node)
    return filled


def _room(pod: Pod) -> object:
    return pod.node, pod.demand, pod.deleting, pod.finished


def _in_flight(now: float) -> Objection:
    evidence = "pods on their way may take what is spare"
    return Objection(Cause.IN_FLIGHT, Weight.REFUSED, now + TIME_TO_BIND, evidence)
