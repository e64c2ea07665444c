"""Refusing a pod the room that a node owes to daemon pods."""

import itertools
import math
from collections.abc import Collection, Mapping, Set

from msgspec import Struct

from extender.model.pod import Pod
from extender.model.resources import Resources, describe, shortfall, total
from extender.model.wire import Taint
from extender.policy.debts import Debt, Debts
from extender.policy.flights import FLIGHT_TIME, Flights
from extender.policy.index import Deadlines, Index
from extender.policy.notices import Notices
from extender.policy.objection import Objection, Objections, Rule
from extender.policy.offer import Offer
from extender.policy.state import State
from extender.policy.wakeups import Wakeups

_Column = tuple[int, str]
"""A rank and a resource."""

_SPOT_CHECKS = 8
"""Each walks a node's pods. A pod that had to wait for room is seldom offered more nodes."""


class _Hold(Struct, gc=False):
    debts: list[Debt]
    spare: dict[_Column, int]
    objections: dict[int, Objection]
    """By rank."""


class Holds:
    def __init__(
        self, state: State, debts: Debts, flights: Flights, notices: Notices, wakeups: Wakeups
    ) -> None:
        self._state = state
        self._debts = debts
        self._flights = flights
        self._notices = notices
        self._wakeups = wakeups
        self.by_node: dict[str, _Hold] = {}
        # What each owing node has left once the daemons of a rank and above are served. Laid out
        # by column, so that a request costs one comprehension a resource however many nodes owe.
        self._spare = Index[_Column, str, int]()
        self._dirty: set[str] = set()
        self._reviews: dict[str, float] = {}
        """Nodes with a claim on them, even a futile one, and when it next runs out."""
        self._deadlines = Deadlines[str]()

    def touch(self, node: str) -> None:
        self._dirty.add(node)

    def touch_if_claimed(self, node: str) -> None:
        if node in self._reviews or node in self._state.pending_daemons:
            self._dirty.add(node)

    def touch_all(self) -> None:
        self._dirty.update(self._reviews)

    def outdated(self, now: float) -> list[str]:
        """Nodes to `refresh` at leisure. Any that is offered first is refreshed there and then."""
        self._dirty.update(self._deadlines.due(now))
        return list(self._dirty)

    def owing(self, offer: Offer, now: float) -> Set[str]:
        if not (self._state.fresh and (self._reviews or self._dirty)):
            return frozenset()
        self._dirty.update(self._deadlines.due(now))
        for node in list(offer.among(self._dirty)):
            self.refresh(node, now)
        return offer.among(self.by_node.keys())

    def infer_untainted(self, pod: Pod, offer: Offer, now: float) -> None:
        """A taint that the pod does not tolerate is gone from any node offered for it."""
        if not self._state.daemonsets:
            return
        untolerated: dict[tuple[Taint, ...], list[Taint]] = {}
        for name in offer.among(self._state.tainted):
            node = self._state.nodes[name]
            if (gone := untolerated.get(node.taints)) is None:
                gone = untolerated[node.taints] = pod.placement.untolerated(node.taints)
            if gone and self._debts.untaint(node, gone, now):
                self._dirty.add(name)

    def is_offered_unseen_room(self, pod: Pod, offer: Offer, now: float) -> bool:
        """Whether the scheduler has seen a pod go that we have not, which may be a daemon's."""
        owing = self.owing(offer, now)
        unheld = (name for name in offer.names if name not in owing and name in self._state.nodes)
        return any(self._is_too_full(name, pod) for name in itertools.islice(unheld, _SPOT_CHECKS))

    def _is_too_full(self, name: str, pod: Pod) -> bool:
        allocatable = self._state.nodes[name].allocatable
        short = shortfall(pod.demand.resources, allocatable, self._used(name))
        # Only in what a daemon has: the scheduler may be set to ignore other resources.
        return any(
            not short.keys().isdisjoint(resident.demand.resources)
            or pod.demand.clash(resident.demand)
            for resident in self._state.residents.of(name).values()
            if resident.daemon
        )

    def _used(self, name: str) -> Resources:
        return total(pod.demand.resources for pod in self._state.residents.of(name).values())

    def judge(
        self, pod: Pod, owing: Set[str], now: float, freed: Mapping[str, Resources] | None = None
    ) -> Objections:
        """`freed` is what preemption would take off each node."""
        refused: Objections = {}
        in_flight = Objection(
            Rule.IN_FLIGHT, now + FLIGHT_TIME, "pods on their way may take what is spare", True
        )
        changes = dict(freed or {})
        for node in self._state.nominated.keys() & owing if self._state.nominated else ():
            # The scheduler keeps this much for pods that it has preempted for.
            promised = total(
                p.demand.resources for p in self._state.rivals(pod, node) if not p.daemon
            )
            changes[node] = total([changes.get(node, {}), {r: -n for r, n in promised.items()}])
        for (rank, resource), spare in self._spare.items():
            wanted = pod.demand.resources.get(resource)
            if not wanted or rank < pod.priority:
                continue
            nodes = owing if len(spare) == len(self.by_node) else spare.keys() & owing
            if changes:
                changed = changes.keys() & nodes
                spare = spare | {n: spare[n] + changes[n].get(resource, 0) for n in changed}
            flying = self._flights.load.get(resource, {}).get
            for node in [n for n in nodes if spare[n] - flying(n, 0) < wanted]:
                if spare[node] < wanted:
                    refused[node] = self.by_node[node].objections[rank]
                elif node not in refused:
                    refused[node] = in_flight
        if pod.demand.ports:
            for node in owing:
                hold = self.by_node[node]
                for debt in hold.debts:
                    if debt.rank >= pod.priority and debt.demand.clash(pod.demand):
                        refused[node] = hold.objections[debt.rank]
        return refused

    def is_owed(self, daemon: Pod, owing: Collection[str]) -> bool:
        """Whether this daemon pod is already counted, as a debt."""
        return daemon.target in owing and any(
            debt.daemonset.uid == daemon.workload.uid for debt in self.by_node[daemon.target].debts
        )

    def warn_if_taken(self, pod: Pod, now: float) -> None:
        """For a pod that a scheduler without this extender is binding."""
        owing = self.owing(Offer(lambda: [pod.node]), now)
        objection = self.judge(pod, owing, now).get(pod.node) if owing else None
        if objection and objection.rule is Rule.HOLD:
            for debt in self.by_node[pod.node].debts:
                self._notices.warn(
                    debt.daemonset.reference,
                    "HeldRoomTaken",
                    f"Pod {pod} took room held on node {pod.node}. It was placed by "
                    f"{pod.scheduler}, which is not in daemons.schedulers and so is taken not to "
                    "ask this extender.",
                )

    def refresh(self, name: str, now: float) -> None:
        self._dirty.discard(name)
        debts, review = self._debts.of(name, now)
        if review == math.inf:
            self._reviews.pop(name, None)
        elif review != self._reviews.get(name):
            self._reviews[name] = review
            self._deadlines.add(review, name)

        new = self._hold(name, debts) if debts else None
        if old := self.by_node.pop(name, None):
            for column in old.spare:
                self._spare.drop(column, name)
            if new is None or _is_looser(new, old):
                self._wakeups.lift(Rule.HOLD, Rule.IN_FLIGHT)
        if new:
            self.by_node[name] = new
            for column, amount in new.spare.items():
                self._spare.put(column, name, amount)

    def _hold(self, name: str, debts: list[Debt]) -> _Hold:
        allocatable = self._state.nodes[name].allocatable
        used = self._used(name)
        hold = _Hold(debts, {}, {})
        for rank in {debt.rank for debt in debts}:
            served = [debt for debt in debts if debt.rank >= rank]
            for resource, owed in total(debt.demand.resources for debt in served).items():
                free = allocatable.get(resource, 0) - used.get(resource, 0)
                hold.spare[rank, resource] = free - owed
            evidence = "; ".join(
                f"owes DaemonSet {debt.daemonset} {describe(debt.demand.resources)}: {debt.why}"
                for debt in served
            )
            until = max(debt.until for debt in served)
            hold.objections[rank] = Objection(Rule.HOLD, until, evidence)
        return hold


def _is_looser(new: _Hold, old: _Hold) -> bool:
    return [d.demand.ports for d in new.debts] != [d.demand.ports for d in old.debts] or any(
        new.spare.get(column, math.inf) > amount for column, amount in old.spare.items()
    )
