"""Which daemon pods a node owes, how large they will be, and until when."""

import math
from collections.abc import Collection

from msgspec import Struct
from msgspec.structs import replace

from extender.model.daemonset import DaemonSet
from extender.model.node import Node
from extender.model.pod import Pod, Trouble
from extender.model.resources import Demand, Resources, minus, shortfall, total
from extender.model.wire import Taint
from extender.policy.admission import Admissions
from extender.policy.index import Index
from extender.policy.settings import DaemonSettings
from extender.policy.state import State

ELIGIBLE = "the node has just become eligible"
VACATED = "its pod there has just gone"
LEAVING = "its pod there is terminating"
WITHDRAWN = "its waiting pod is being replaced"
PENDING = "its pod is waiting"

# How long the scheduler's word on a taint counts against the node watch's. It may be the
# scheduler that is behind, so not for long.
_TRUST = 5.0


class Debt(Struct, frozen=True, gc=False):
    daemonset: DaemonSet
    demand: Demand
    """Less the room that its terminating predecessor still occupies."""
    rank: int
    until: float
    why: str


def fixed_load(residents: Collection[Pod]) -> Resources:
    """What the pods that belong to a node, and can never move, take of it."""
    return total(p.demand.resources for p in residents if (p.daemon or p.mirror) and not p.deleting)


class Debts:
    def __init__(self, settings: DaemonSettings, state: State, admissions: Admissions) -> None:
        self._settings = settings
        self._state = state
        self._admissions = admissions
        self._expected = Index[str, str, tuple[float, str]]()
        """By node and DaemonSet: since when a pod that does not exist yet is expected, and why."""
        self._extended: dict[str, float] = {}
        self._untainted: dict[str, tuple[float, Node]] = {}

    def is_held_for(self, daemonset: DaemonSet) -> bool:
        return (
            not daemonset.opted_out
            and not daemonset.deleting
            and self._settings.holds_for(daemonset.reference.namespace)
        )

    def node_changed(self, old: Node | None, new: Node, now: float) -> None:
        self._untainted.pop(new.name, None)
        for daemonset in self._state.daemonsets.values():
            if self._can_run(daemonset, new) and not (old and self._can_run(daemonset, old)):
                self._expected.put(new.name, daemonset.uid, (now, ELIGIBLE))

    def untaint(self, node: Node, gone: Collection[Taint], now: float) -> bool:
        """The scheduler has seen taints go before we have. Says whether that is news."""
        seen = self._as_offered(node, now)
        left = tuple(taint for taint in seen.taints if taint not in gone)
        if left == seen.taints:
            return False
        offered = replace(seen, taints=left)
        self.node_changed(seen, offered, now)
        self._untainted[node.name] = (now + _TRUST, offered)
        return True

    def pod_bound(self, pod: Pod) -> None:
        self._expected.drop(pod.node, pod.workload.uid)

    def pod_left(self, pod: Pod, now: float) -> None:
        # A daemon pod that the kubelet refused had no room to hand on.
        if pod.daemon and pod.trouble is not Trouble.REJECTED:
            self._expected.put(pod.node, pod.workload.uid, (now, VACATED))
        elif pod.trouble is Trouble.EVICTED:
            self.extend(pod.node, now)

    def pod_withdrawn(self, pod: Pod, now: float) -> None:
        """An unbound daemon pod was deleted, as in a rollout. Its successor is moments away."""
        if not pod.gated and now < pod.created + self._settings.hold_pending:
            self._expected.put(pod.target, pod.workload.uid, (now, WITHDRAWN))

    def extend(self, node: str, now: float) -> bool:
        """Keep what an eviction frees for the daemon pods waiting here. Says if that is news."""
        until = now + self._settings.hold_after_eviction
        if node not in self._state.pending_daemons or until < self._extended.get(node, 0.0) + 1:
            return False
        self._extended[node] = until
        return True

    def of(self, name: str, now: float) -> tuple[list[Debt], float]:
        """A node's debts, highest rank first, and when to look again if nothing else changes."""
        if name not in self._state.nodes:
            for known in (self._expected, self._extended, self._untainted):
                known.pop(name, None)
            return [], math.inf
        node = self._as_offered(self._state.nodes[name], now)
        residents = self._state.residents.of(name).values()
        pending = {
            pod.workload.uid: pod
            for pod in self._state.pending_daemons.of(name).values()
            if not pod.deleting
        }
        claims = self._claims(name, residents, pending, now)
        review = min((until for until, _ in claims.values()), default=math.inf)
        if name in self._untainted:
            review = min(review, self._untainted[name][0])

        candidates = [
            debt
            for uid, (until, why) in claims.items()
            if (debt := self._debt(node, uid, pending.get(uid), until, why))
        ]
        debts = []
        staying = [pod.demand for pod in residents if pod.demand.ports and not pod.deleting]
        taken = fixed_load(residents)
        for debt in sorted(candidates, key=lambda debt: -debt.rank):
            wanted = debt.demand
            if shortfall(wanted.resources, node.allocatable, taken) or any(
                map(wanted.clash, staying)
            ):
                continue  # Holding room for a pod that cannot use it only costs the others.
            staying.append(wanted)
            taken = total([taken, wanted.resources])
            debts.append(_credited(debt, residents))
        return debts, review

    def _claims(
        self, node: str, residents: Collection[Pod], pending: dict[str, Pod], now: float
    ) -> dict[str, tuple[float, str]]:
        """By DaemonSet, the latest deadline that has not passed, with its reason."""
        settings = self._settings
        claims: list[tuple[float, str, str]] = []
        for uid, (since, why) in list(self._expected.of(node).items()):
            daemonset = self._state.daemonsets.get(uid)
            proven = why != WITHDRAWN and daemonset and self._admissions.ever_admitted(daemonset)
            until = since + (settings.hold_expected if proven else settings.hold_unproven)
            claims.append((until, uid, why))
            if until <= now:
                self._expected.drop(node, uid)

        extended = self._extended.get(node, 0.0)
        if extended <= now or not pending:
            self._extended.pop(node, None)
        running = set()
        for pod in residents:
            if pod.daemon and pod.deleting:
                claims.append((pod.deleting + settings.hold_expected, pod.workload.uid, LEAVING))
            elif pod.daemon:
                running.add(pod.workload.uid)
            elif pod.deleting and pod.trouble is Trouble.EVICTED:
                extended = max(extended, pod.deleting + settings.hold_after_eviction)
        for uid in running:
            self._expected.drop(node, uid)

        claims = [claim for claim in claims if claim[1] not in running]
        for uid, pod in pending.items():
            if not pod.gated:
                claims.append((pod.created + settings.hold_pending, uid, PENDING))
                # Any eviction here may be for it: only the leader knows, and we may not be that.
                if settings.evicts_for(pod.namespace):
                    claims.append((extended, uid, PENDING))
        return {uid: (until, why) for until, uid, why in sorted(claims) if now < until}

    def _debt(self, node: Node, uid: str, own: Pod | None, until: float, why: str) -> Debt | None:
        daemonset = self._state.daemonsets.get(uid)
        if daemonset is None or not self.is_held_for(daemonset):
            return None
        if own:
            demand, priority = own.demand, own.priority
            held = not own.polite and node.accepts(own.placement)
        else:
            changes = self._admissions.of(daemonset)
            demand, priority = changes.demand(daemonset), changes.priority
            held = not changes.polite and self._can_run(daemonset, node)
        return Debt(daemonset, demand, self._settings.rank(priority), until, why) if held else None

    def _can_run(self, daemonset: DaemonSet, node: Node) -> bool:
        return daemonset.wants(node) and node.accepts(
            self._admissions.of(daemonset).placement(daemonset)
        )

    def _as_offered(self, node: Node, now: float) -> Node:
        until, offered = self._untainted.get(node.name, (0.0, node))
        if now < until:
            return offered
        self._untainted.pop(node.name, None)
        return node


def _credited(debt: Debt, residents: Collection[Pod]) -> Debt:
    leaving = [
        pod.demand.resources
        for pod in residents
        if pod.deleting and pod.workload.uid == debt.daemonset.uid
    ]
    if not leaving:
        return debt
    # A resource stays listed at 0: the scheduler may already have seen the old pod go.
    rest = {name: max(n, 0) for name, n in minus(debt.demand.resources, total(leaving)).items()}
    return replace(debt, demand=Demand(rest, debt.demand.ports))
