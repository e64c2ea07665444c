"""The one gate that every eviction passes."""

import asyncio
import logging
import time
from collections import Counter

from extender.cluster.client import ApiError, Client, ClusterError
from extender.cluster.kinds import BUDGETS, NODES, PODS
from extender.cluster.lease import Lease
from extender.cluster.listing import get_one, list_all
from extender.cluster.writes import evict
from extender.controller.slices import in_slices
from extender.model.budget import read_budget
from extender.model.daemonset import DaemonSet
from extender.model.node import read_node
from extender.model.pod import Pod, read_pod
from extender.policy.engine import Engine
from extender.policy.evictions import MAX_HOMELESS, Decision, Delay

log = logging.getLogger(__name__)

_EXPLANATIONS = {
    Delay.CLUSTER_FULL: f"Evictions have stopped: the replacements of {MAX_HOMELESS} victims are "
    "unscheduled, so the cluster is full. Add capacity and they will resume.",
    Delay.NODE_LIMIT: "Evictions have stopped on a node that has had its attempts for this hour.",
    Delay.RATE_LIMIT: "Evictions are waiting for daemons.evictionsPerMinute.",
    Delay.RECOVERING: "Evictions are waiting for a victim's workload to be whole again.",
}


class Evictor:
    def __init__(self, client: Client, engine: Engine, lease: Lease) -> None:
        self._client = client
        self._engine = engine
        self._state = engine.state
        self._rules = engine.evictions
        self._lease = lease
        self._retry: dict[str, float] = {}
        """By daemon pod: when it is next worth planning for."""
        self._delays: dict[str, Delay | None] = {}
        self.outcomes = Counter[str]()
        self.delays = Counter[str]()

    async def run(self) -> None:
        settings = self._engine.settings.daemons
        while settings.evict_for:
            self._delays = {u: d for u, d in self._delays.items() if u in self._state.daemonsets}
            self._retry = {u: t for u, t in self._retry.items() if time.time() < t}
            for daemonset in list(self._state.daemonsets.values()):
                if settings.evicts_for(daemonset.reference.namespace) and self._may_act():
                    await self._make_room(daemonset.uid)
            await asyncio.sleep(0.5)

    def _may_act(self) -> bool:
        return self._lease.leading and self._state.fresh

    async def _make_room(self, uid: str) -> None:
        """Evict on at most one node. The next round starts from what the watch shows by then."""
        diagnosis = self._rules.diagnosis(time.time())
        async for pod in in_slices(list(self._state.members.of(uid).values())):
            now = time.time()
            if pod.node or pod.uid in self._retry or not self._rules.is_due(pod, now):
                continue
            daemonset = self._state.daemonsets.get(uid)
            if daemonset is None or not self._may_act():
                return
            if pause := self._rules.pause(daemonset, now):
                self._explain(daemonset, pause)
                return
            decision = self._rules.decide(diagnosis, daemonset, pod, now)
            if decision.delay:
                self._explain(daemonset, decision.delay)
                # The more nodes are waiting, the less often each is looked at.
                self._retry[pod.uid] = now + min(len(self._retry) / 100, 30)
                continue
            try:
                await self._carry_out(daemonset, pod, decision)
            except ClusterError as error:
                log.warning("cannot check a plan", extra={"pod": pod, "error": error})
                self._retry[pod.uid] = now + 5
            return

    async def _carry_out(self, daemonset: DaemonSet, pod: Pod, decision: Decision) -> None:
        victims = await self._check_again(daemonset, pod, decision)
        if not victims:
            self.outcomes["plan-changed"] += 1
            self._retry[pod.uid] = time.time() + 1
            return
        # A webhook that would refuse the second victim must not cost the first its place.
        for victim in victims if len(victims) > 1 else ():
            if not await self._evict(daemonset, victim, dry_run=True):
                return
        due = {victim.uid for victim in decision.evict}
        for victim in victims:
            if victim.uid in due and not await self._evict(daemonset, victim):
                return

    async def _check_again(
        self, daemonset: DaemonSet, pod: Pod, decision: Decision
    ) -> tuple[Pod, ...]:
        """The planned victims, if reading straight from the API server gives the same plan."""
        planned = decision.finding.victims if decision.finding else ()
        node = read_node(await get_one(self._client, NODES, "", pod.target))
        listed = await list_all(self._client, PODS, selector=f"spec.nodeName={node.name}")
        residents = [resident for resident in map(read_pod, listed) if not resident.finished]
        budgets = [
            read_budget(budget)
            for namespace in {
                resident.namespace for resident in residents if not resident.protection
            }
            for budget in await list_all(self._client, BUDGETS, namespace)
        ]
        current = read_pod(await get_one(self._client, PODS, pod.namespace, pod.name))
        latest = self._state.daemonsets.get(daemonset.uid)
        if latest is None or current.uid != pod.uid or current.node or current.deleting:
            return ()
        diagnosis = self._rules.diagnosis(time.time(), budgets)
        finding = diagnosis.examine_on(latest, current, node, residents)
        victims = finding.victims if finding else ()
        return victims if {v.uid for v in victims} == {v.uid for v in planned} else ()

    async def _evict(self, daemonset: DaemonSet, victim: Pod, dry_run: bool = False) -> bool:
        if not self._may_act():
            return False
        notices, now = self._engine.notices, time.time()
        if not dry_run:
            self._rules.record(victim, [daemonset.uid], now)
            # Before the call, since the scheduler may see the room before our watch does.
            self._engine.keep_freed_room(victim.node, now)
        try:
            await evict(self._client, victim, self._lease.write_timeout, dry_run)
        except ApiError as error:
            outcome, shun_for = _read_refusal(error)
            self.outcomes[outcome] += 1
            if shun_for is not None or dry_run:
                self._rules.refused(victim, time.time() + (shun_for or 10))
            message = f"Could not evict {victim} from node {victim.node}: {error}"
            notices.warn(daemonset.reference, "EvictionFailed", message, topic=outcome)
            return False
        if not dry_run:
            self.outcomes["evicted"] += 1
            self._delays[daemonset.uid] = None
            message = (
                f"Evicted {victim} from node {victim.node} to make room for DaemonSet {daemonset}."
            )
            notices.tell(daemonset.reference, "MadeRoom", message, topic=victim.uid)
            notices.warn(self._state.top(victim.workload), "EvictedForDaemon", message, victim.uid)
        return True

    def _explain(self, daemonset: DaemonSet, delay: Delay) -> None:
        self.delays[delay] += 1
        if delay in _EXPLANATIONS and self._delays.get(daemonset.uid) != delay:
            self._delays[daemonset.uid] = delay
            notices = self._engine.notices
            if delay is Delay.CLUSTER_FULL:
                notices.warn(daemonset.reference, "ClusterFull", _EXPLANATIONS[delay])
            else:
                notices.tell(daemonset.reference, "EvictionDelayed", _EXPLANATIONS[delay], delay)


def _read_refusal(error: ApiError) -> tuple[str, float | None]:
    """The outcome, and how long to leave the pod alone; None if it may have been evicted."""
    match error.status:
        case 429 if "DisruptionBudget" in error.causes:
            return "budget", 10
        case 429:
            return "throttled", 10
        case 404 | 409:
            return "gone", 10
        case 500 if "PodDisruptionBudget" in str(error):
            return "overlapping-budgets", 600
        case status if 400 <= status < 500:
            return "denied", 600
    return "unknown", None
