"""The one decision to evict. It is made on what the watches show, and again on fresh reads."""

from collections import Counter
from collections.abc import Iterable
from functools import cached_property

from msgspec.structs import astuple, replace

from extender.model.daemonset import DaemonSet
from extender.model.evictions import MAX_HOMELESS, MAX_VICTIMS, Delay, Eviction, Obstacle, Plan
from extender.model.memory import StoredWorkload, moment
from extender.model.pod import Pod
from extender.model.workload import Workload
from extender.policy.eviction.ledger import WINDOW, Ledger
from extender.policy.eviction.planner import Planner, fits
from extender.policy.eviction.vacancies import Vacancies
from extender.policy.room.expected import ExpectedPods
from extender.policy.state import Record, State

_MAX_REFUSALS = 3


class Gate:
    def __init__(
        self,
        ledger: Ledger,
        expected: ExpectedPods,
        now: float,
        plan: Plan | None = None,
        fresh_reads: Iterable[Record] = (),
    ) -> None:
        """Given a plan, it allows that one or none, and goes by the fresh reads."""
        self.settings, self.state = ledger.settings, ledger.state
        self._limits = ledger.settings.daemons
        self._ledger = ledger
        self._expected = expected
        self._now = now
        self._seen = _as_read(self.state, plan.pod, fresh_reads) if plan else self.state
        self._planned = {victim.uid for victim in plan.victims} if plan else None
        # A plan is on record before it is checked again, and must not count against itself.
        self._own = plan.record if plan else None
        self._evictions = [e for some in ledger.by_node.values() for e in some if e != self._own]
        self.planner = Planner(self.settings, self._seen, Vacancies(self.state))

    def decide(self, uid: str) -> Plan | Delay:
        """For the daemon pod with this UID."""
        pod = self._seen.pods.get(uid)
        daemonset = pod and self.state.daemonsets.get(pod.workload.key)
        if not (pod and daemonset and self.state.fresh and self.is_due(pod)):
            return Delay.NO_PLAN
        if not self._limits.evicts_for(pod.namespace) or self._expected.is_blocked(pod):
            return Delay.NO_PLAN
        if pause := self.pause(1):
            return pause

        victims = self._victims(daemonset, pod, patient=False)
        if not victims and self._victims(daemonset, pod, patient=True):
            return Delay.RECOVERING
        if not victims or self._planned not in (None, {victim.uid for victim in victims}):
            return Delay.NO_PLAN
        residents = self._seen.residents.of(pod.target).values()
        if self.rests_on_others(pod, victims, residents):
            return Delay.NO_PLAN
        rank = self._limits.rank(pod.priority)
        if any(self.obstacle(victim, rank) for victim in victims):
            return Delay.RECOVERING

        here = [
            eviction.refused
            for eviction in self._ledger.by_node.get(pod.target, ())
            if eviction != self._own
            and eviction.daemonset == daemonset.key
            and self._now < eviction.at.timestamp() + WINDOW
        ]
        if here.count(False) + len(victims) > MAX_VICTIMS or sum(here) >= _MAX_REFUSALS:
            return Delay.NODE_LIMIT
        # The first eviction is wasted unless the others can follow.
        workloads = len({victim.workload.key for victim in victims})
        return self.pause(workloads) or Plan(pod, victims, self._record(daemonset, victims))

    def is_due(self, pod: Pod) -> bool:
        """Whether the scheduler has given up on a daemon pod, and it has waited long enough."""
        waits = bool(pod.unschedulable) and not (pod.node or pod.deleting or pod.finished)
        return waits and self._now >= pod.created + self._limits.evict_after

    def pause(self, more: int) -> Delay | None:
        """What stops this many more evictions anywhere in the cluster."""
        if self._homeless.total() + more > MAX_HOMELESS:
            stuck = (any(p.unschedulable for p in self.state.replicas(w)) for w in self._homeless)
            return Delay.CLUSTER_FULL if all(stuck) else Delay.REPLACING
        most = self._limits.evictions_per_minute
        recent = sum(self._now < e.at.timestamp() + 60 for e in self._evictions)
        return Delay.RATE_LIMIT if recent + min(more, most) > most else None

    def obstacle(self, pod: Pod, rank: int) -> Obstacle | None:
        if pod.uid in self._left_alone:
            return Obstacle.REFUSED
        obstacle = self.planner.victims.obstacle(pod, rank)
        is_short = replace(pod.workload, revision="") in self._homeless
        return obstacle or (Obstacle.NOT_ALL_READY if is_short else None)

    def _victims(self, daemonset: DaemonSet, pod: Pod, patient: bool) -> tuple[Pod, ...]:
        """A workload that has just lost a pod to us is waited for, rather than a worse set taken.
        If `patient`, so is any workload that is not all Ready."""

        def obstacle_of(other: Pod, rank: int) -> Obstacle | None:
            if self._planned is not None and other.uid not in self._planned:
                return Obstacle.REFUSED
            obstacle = self.obstacle(other, rank)
            waits = patient or other.workload.key in self._recovering
            return None if waits and obstacle is Obstacle.NOT_ALL_READY else obstacle

        if (node := self._seen.nodes.get(pod.target)) is None:
            return ()
        residents = self._seen.residents.of(pod.target).values()
        finding = self.planner.examine(daemonset, pod, node, residents, obstacle_of, explain=False)
        return finding.victims if finding else ()

    def rests_on_others(self, pod: Pod, victims: tuple[Pod, ...], residents: Iterable[Pod]) -> bool:
        """A terminating pod may never go, and the victims would then have gone for nothing."""
        ours = {e.victim for e in self._ledger.by_node.get(pod.target, ()) if not e.refused}
        staying = [p for p in residents if not (p in victims or (p.deleting and p.uid in ours))]
        return not fits(pod, self._seen.nodes[pod.target], staying)

    def _record(self, daemonset: DaemonSet, victims: tuple[Pod, ...]) -> Eviction:
        first, limits = victims[0], self._limits
        held = max(limits.hold_pending if len(victims) > 1 else 0, limits.hold_after_eviction)
        return Eviction(
            daemonset.key,
            first.uid,
            StoredWorkload(*astuple(replace(first.workload, revision=""))),
            replicas=sum(1 for pod in self._seen.replicas(first.workload) if pod.node),
            at=moment(int(self._now)),
            held_until=moment(self._now + held),
        )

    @cached_property
    def _homeless(self) -> Counter[Workload]:
        return self._ledger.homeless(self._evictions, self._now)

    @cached_property
    def _recovering(self) -> set[str]:
        since = self._now - self._limits.wait_for_whole
        return {e.owner.key for e in self._evictions if not e.refused and e.at.timestamp() > since}

    @cached_property
    def _left_alone(self) -> set[str]:
        refused = (eviction for eviction in self._evictions if eviction.refused)
        return {e.victim for e in refused if self._now < e.held_until.timestamp()}


def _as_read(watched: State, pod: Pod, fresh_reads: Iterable[Record]) -> State:
    """The reads do not cover the other pods that wait for the node."""
    seen = State()
    for waiting in (watched.pending_daemons, watched.nominated):
        for other in waiting.of(pod.target).values():
            if other.uid != pod.uid:
                seen.put(other)
    for record in fresh_reads:
        seen.put(record)
    return seen
