"""When a plan may be carried out: the limits that keep evictions from causing an outage.

Every replica learns of evictions from its own watch, so the limits survive a change of leader.
"""

from collections import deque
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from enum import StrEnum

from msgspec import Struct

from extender.model.budget import Budget
from extender.model.daemonset import DaemonSet
from extender.model.pod import Pod, Trouble
from extender.policy.diagnosis import Diagnosis, Finding
from extender.policy.settings import DaemonSettings
from extender.policy.state import State
from extender.policy.victims import MAX_VICTIMS

MAX_HOMELESS = 3
NODE_WINDOW = 3600.0
"""A node gives up at most one full set of victims to a DaemonSet in this time."""

_MAX_REFUSALS = 3
_PATIENCE = 30.0
"""How long an eviction or a replacement may take to show on the watch."""
_RECENT = 600.0


class Delay(StrEnum):
    NO_PLAN = "no-plan"
    RECOVERING = "workload-recovering"
    REPLACING = "replacements-pending"
    CLUSTER_FULL = "cluster-full"
    NODE_LIMIT = "node-limit"
    RATE_LIMIT = "rate-limit"


class Decision(Struct, frozen=True, gc=False):
    finding: Finding | None = None
    evict: tuple[Pod, ...] = ()
    """The part of the plan that is due now: at most one pod of each workload."""
    delay: Delay | None = None


@dataclass(slots=True)
class _Loss:
    victim: Pod
    daemonsets: Collection[str]
    at: float
    replicas: int
    """How many the workload had before."""
    gone_at: float | None = None
    refused: bool = False


class Evictions:
    def __init__(self, settings: DaemonSettings, state: State) -> None:
        self._settings = settings
        self._state = state
        self._log = deque[_Loss]()
        self._recovering: dict[str, _Loss] = {}
        """By the workload's UID."""
        self._inherited: dict[str, float] = {}
        """Workloads that were not whole when listed, and when that was."""
        self._shunned: dict[str, float] = {}

    def is_due(self, pod: Pod, now: float) -> bool:
        """Whether the scheduler has given up on a daemon pod, and it has waited long enough."""
        return (
            bool(pod.unschedulable)
            and not pod.deleting
            and now >= pod.created + self._settings.evict_after
        )

    def observe(self, victim: Pod, now: float) -> None:
        """An eviction on the watch. It may be another leader's, so it counts as one of ours."""
        waiting = self._state.pending_daemons.of(victim.node).values()
        daemonsets = {p.workload.uid for p in waiting if self._settings.evicts_for(p.namespace)}
        known = self._recovering.get(victim.workload.uid)
        if daemonsets and not (known and known.victim.uid == victim.uid):
            self.record(victim, daemonsets, now)

    def record(self, victim: Pod, daemonsets: Collection[str], now: float) -> None:
        others = sum(pod.uid != victim.uid for pod in self._state.replicas(victim.workload))
        loss = self._recovering[victim.workload.uid] = _Loss(victim, daemonsets, now, others + 1)
        self._log.append(loss)

    def inherit(self, pod: Pod, now: float) -> None:
        """A pod from a list. An earlier process may have evicted it, or the pod it replaces."""
        evicted = pod.deleting and pod.trouble is Trouble.EVICTED
        replacing = not (pod.ready or pod.finished) and now < pod.created + _RECENT
        if self._settings.evict_for and (evicted or replacing):
            self._inherited.setdefault(pod.workload.uid, now)

    def refused(self, victim: Pod, until: float) -> None:
        """The API server would not evict this pod. The attempt still counts, if it was one."""
        known = self._recovering.get(victim.workload.uid)
        if known and known.victim.uid == victim.uid:
            known.refused = True
            del self._recovering[victim.workload.uid]
        self._shunned[victim.uid] = until

    def diagnosis(self, now: float, budgets: Iterable[Budget] | None = None) -> Diagnosis:
        """One whose plans take the evictions so far into account."""
        return Diagnosis(
            self._settings,
            self._state,
            budgets,
            is_spared=lambda pod: self._is_spared(pod, now),
            is_recovering=lambda pod: pod.workload.uid in self._recovering,
        )

    def _is_spared(self, pod: Pod, now: float) -> bool:
        """Whether to plan without this pod rather than wait any longer for it."""
        since = self._recovering_since(pod)
        if since is not None and now >= since + self._settings.wait_for_whole:
            return True
        return now < self._shunned.get(pod.uid, 0.0)

    def pause(self, daemonset: DaemonSet, now: float) -> Delay | None:
        """What stops all evictions for this DaemonSet just now."""
        homeless = stuck = 0
        for loss in self._recovering.values():
            if daemonset.uid in loss.daemonsets:
                unbound = [p for p in self._state.replicas(loss.victim.workload) if not p.node]
                # A replacement that does not exist yet may be the one that finds no room.
                homeless += bool(unbound) or not self._is_replaced(loss, now)
                stuck += any(pod.unschedulable for pod in unbound)
        if homeless >= MAX_HOMELESS:
            return Delay.CLUSTER_FULL if stuck >= MAX_HOMELESS else Delay.REPLACING
        return None if self._allowance(now) > 0 else Delay.RATE_LIMIT

    def decide(self, diagnosis: Diagnosis, daemonset: DaemonSet, pod: Pod, now: float) -> Decision:
        """For a DaemonSet that has no `pause`."""
        finding = diagnosis.examine(daemonset, pod)
        if finding is None or not finding.victims:
            return Decision(finding, delay=Delay.NO_PLAN)
        if any(self._recovering_since(victim) is not None for victim in finding.victims):
            return Decision(finding, delay=Delay.RECOVERING)
        refusals = [
            loss.refused
            for loss in self._log
            if loss.victim.node == pod.target and daemonset.uid in loss.daemonsets
        ]
        evicted = refusals.count(False)
        if evicted + len(finding.victims) > MAX_VICTIMS or sum(refusals) >= _MAX_REFUSALS:
            return Decision(finding, delay=Delay.NODE_LIMIT)
        due = tuple({victim.workload.uid: victim for victim in finding.victims}.values())
        due = due[: self._settings.evictions_per_minute]
        if len(due) > self._allowance(now):
            return Decision(finding, delay=Delay.RATE_LIMIT)
        return Decision(finding, due)

    def unfinished(self, now: float) -> set[str]:
        """Nodes where the rest of a set may be waiting for a workload to be whole again."""
        return {
            loss.victim.node
            for uid, loss in self._recovering.items()
            if now < loss.at + self._settings.hold_pending
            and any(
                p.workload.uid == uid for p in self._state.residents.of(loss.victim.node).values()
            )
        }

    def expire(self, now: float) -> None:
        while self._log and self._log[0].at <= now - NODE_WINDOW:
            self._log.popleft()
        self._shunned = {uid: until for uid, until in self._shunned.items() if now < until}
        if not self._state.fresh:
            return  # A workload can look whole in a partial list.
        for uid, loss in list(self._recovering.items()):
            victim = self._state.members.of(uid).get(loss.victim.uid)
            if victim is None and loss.gone_at is None:
                loss.gone_at = now
            # An eviction that got no clear answer, and turns out not to have happened.
            stayed = victim and not victim.deleting and now >= loss.at + _PATIENCE
            replicas = self._state.replicas(loss.victim.workload)
            if stayed or (self._is_replaced(loss, now) and all(pod.ready for pod in replicas)):
                del self._recovering[uid]
        for uid in list(self._inherited):
            if all(pod.ready and not pod.deleting for pod in self._state.members.of(uid).values()):
                del self._inherited[uid]

    def _recovering_since(self, pod: Pod) -> float | None:
        if loss := self._recovering.get(pod.workload.uid):
            return loss.at
        return self._inherited.get(pod.workload.uid) if pod.ready else None

    def _allowance(self, now: float) -> int:
        recent = sum(loss.at > now - 60 for loss in self._log)
        return self._settings.evictions_per_minute - recent

    def _is_replaced(self, loss: _Loss, now: float) -> bool:
        if loss.gone_at is not None and now >= loss.gone_at + _PATIENCE:
            return True  # Still smaller after all this time, so it was scaled down.
        uids = {pod.uid for pod in self._state.replicas(loss.victim.workload)}
        return loss.victim.uid not in uids and len(uids) >= loss.replicas
