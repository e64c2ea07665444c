"""When a plan may be carried out: the limits that keep evictions from causing an outage.

Every replica learns of evictions from its own watch, so the limits survive a change of leader.
"""

from collections import deque
from collections.abc import Collection
from dataclasses import dataclass
from enum import StrEnum

from msgspec import Struct

from extender.model.daemonset import DaemonSet
from extender.model.pod import Pod
from extender.policy.diagnosis import Diagnosis, Finding
from extender.policy.settings import DaemonSettings
from extender.policy.state import State
from extender.policy.victims import MAX_VICTIMS

MAX_HOMELESS = 3
NODE_WINDOW = 3600.0
"""A node gives up at most one full set of victims to a DaemonSet in this time."""

# A workload that is still smaller this long after its pod has gone was scaled down.
_REPLACED_WITHIN = 30.0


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


class Evictions:
    def __init__(self, settings: DaemonSettings, state: State) -> None:
        self._settings = settings
        self._state = state
        self._log = deque[_Loss]()
        self._recovering: dict[str, _Loss] = {}
        """By the workload's UID."""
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

    def refused(self, victim: Pod, until: float) -> None:
        """The API server would not evict this pod. The attempt still counts, if it was one."""
        known = self._recovering.get(victim.workload.uid)
        if known and known.victim.uid == victim.uid:
            del self._recovering[victim.workload.uid]
        self._shunned[victim.uid] = until

    def is_spared(self, pod: Pod, now: float) -> bool:
        """Whether to plan without this pod rather than wait any longer for it."""
        loss = self._recovering.get(pod.workload.uid)
        if loss and now >= loss.at + self._settings.wait_for_whole:
            return True
        return now < self._shunned.get(pod.uid, 0.0)

    def pause(self, daemonset: DaemonSet, now: float) -> Delay | None:
        """What stops all evictions for this DaemonSet just now."""
        # A replacement that is not bound yet counts too: it may be the one that finds no room.
        homeless = [
            pods
            for loss in self._recovering.values()
            if daemonset.uid in loss.daemonsets
            and ((pods := self._unbound(loss)) or not self._is_replaced(loss, now))
        ]
        if len(homeless) >= MAX_HOMELESS:
            full = sum(any(pod.unschedulable for pod in pods) for pods in homeless) >= MAX_HOMELESS
            return Delay.CLUSTER_FULL if full else Delay.REPLACING
        return None if self._allowance(now) > 0 else Delay.RATE_LIMIT

    def decide(self, diagnosis: Diagnosis, daemonset: DaemonSet, pod: Pod, now: float) -> Decision:
        """For a DaemonSet that has no `pause`."""
        finding = diagnosis.examine(daemonset, pod, lambda other: self.is_spared(other, now))
        if finding is None or not finding.victims:
            return Decision(finding, delay=Delay.NO_PLAN)
        if any(victim.workload.uid in self._recovering for victim in finding.victims):
            return Decision(finding, delay=Delay.RECOVERING)
        attempts = sum(
            loss.victim.node == pod.target and daemonset.uid in loss.daemonsets
            for loss in self._log
        )
        if attempts + len(finding.victims) > MAX_VICTIMS:
            return Decision(finding, delay=Delay.NODE_LIMIT)
        due = tuple({victim.workload.uid: victim for victim in finding.victims}.values())
        return Decision(finding, due[: self._allowance(now)])

    def expire(self, now: float) -> None:
        while self._log and self._log[0].at <= now - NODE_WINDOW:
            self._log.popleft()
        self._shunned = {uid: until for uid, until in self._shunned.items() if now < until}
        for uid, loss in list(self._recovering.items()):
            if loss.gone_at is None and loss.victim.uid not in self._state.members.of(uid):
                loss.gone_at = now
            replicas = self._state.replicas(loss.victim.workload)
            if self._is_replaced(loss, now) and all(pod.ready for pod in replicas):
                del self._recovering[uid]

    def _allowance(self, now: float) -> int:
        recent = sum(loss.at > now - 60 for loss in self._log)
        return self._settings.evictions_per_minute - recent

    def _unbound(self, loss: _Loss) -> list[Pod]:
        return [pod for pod in self._state.replicas(loss.victim.workload) if not pod.node]

    def _is_replaced(self, loss: _Loss, now: float) -> bool:
        if loss.gone_at is not None and now >= loss.gone_at + _REPLACED_WITHIN:
            return True
        uids = {pod.uid for pod in self._state.replicas(loss.victim.workload)}
        return loss.victim.uid not in uids and len(uids) >= loss.replicas
