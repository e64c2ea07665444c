"""Whom kube-scheduler preempts for a daemon pod: its DefaultPreemption plugin, on one node."""

import math
from collections import Counter
from collections.abc import Collection, Iterable
from typing import NamedTuple

from extender.model.budget import Budget
from extender.model.candidates import Candidates
from extender.model.node import Node
from extender.model.pod import Pod
from extender.model.resources import minus, total
from extender.policy.room.fit import countable
from extender.policy.scheduling.verbs import Verbs


class Outcome(NamedTuple):
    """A node once the scheduler has placed the pod."""

    residents: list[Pod]
    preempted: list[Pod]
    displaced: list[Pod]
    """The daemon pods among those, whose successors then find no room."""


class Scheduler:
    def __init__(self, verbs: Verbs, now: float) -> None:
        self._verbs, self._settings, self._state = verbs, verbs.settings, verbs.state
        self._now = now

    def place(self, pod: Pod, node: Node, residents: Collection[Pod]) -> Outcome | None:
        """None if it cannot. A preempted daemon pod comes back, and may preempt in its turn."""
        outcome = Outcome(list(residents), [], [])
        waiting = [pod]
        while waiting:
            waiting.sort(key=lambda one: one.priority)
            victims = self._victims(comer := waiting.pop(), node, outcome.residents)
            if victims is None and comer is pod:
                return None
            if victims is None:
                outcome.displaced.append(comer)
                continue
            gone = {victim.uid for victim in victims}
            staying = (p for p in outcome.residents if not (p.deleting or p.uid in gone))
            outcome.residents[:] = [*staying, comer]
            outcome.preempted.extend(victims)
            others = (victim for victim in victims if victim.workload.key != pod.workload.key)
            waiting += (victim for victim in others if self._comes_back(victim, node))
        return outcome

    def budgets(self, pod: Pod) -> list[Budget]:
        """Unlike the Eviction API, the scheduler takes an empty selector to select nothing."""
        return [one for one in self._state.budgets_of(pod) if one.selector] if pod.labels else []

    def _victims(self, pod: Pod, node: Node, residents: list[Pod]) -> list[Pod] | None:
        """It counts terminating pods as present, and tries again when they have gone."""
        victims = self._select(pod, node, residents)
        if victims is None and any(resident.deleting for resident in residents):
            victims = self._select(pod, node, [p for p in residents if not p.deleting])
        return victims and [victim for victim in victims if not victim.deleting]

    def _select(self, pod: Pod, node: Node, residents: list[Pod]) -> list[Pod] | None:
        """Takes away every pod of a lower priority, then puts back each one that still fits."""
        below = pod.priority if pod.preempts else -math.inf
        kept = [p for p in residents if p.priority >= below] + self._state.rivals(pod, node.name)
        wanted = countable(pod.demand, node, pod.unschedulable)
        used = total([wanted, *(other.demand.resources for other in kept)])
        spare = {name: node.allocatable.get(name, 0) - used[name] for name in wanted}
        if min(spare.values()) < 0 or any(pod.demand.clash(other.demand) for other in kept):
            return None

        victims = []
        for other in self._in_order_of_reprieve(p for p in residents if p.priority < below):
            left = minus(spare, other.demand.resources)
            if min(left.values()) < 0 or pod.demand.clash(other.demand):
                victims.append(other)
            else:
                spare = left
        # Deleting a static pod's mirror frees nothing.
        if any(victim.mirror for victim in victims) or self._is_refused(pod, node, victims):
            return None
        return victims

    def _in_order_of_reprieve(self, pods: Iterable[Pod]) -> list[Pod]:
        """Those beyond what a budget allows come first; then by priority; then the oldest."""
        ranked = sorted(pods, key=lambda p: (-p.priority, p.start_time or math.inf, p.version))
        charged = Counter[Budget]()
        protected = set()
        for pod in ranked:
            if budgets := self.budgets(pod):
                charged.update(budgets)
                if any(charged[budget] > budget.allowed for budget in budgets):
                    protected.add(pod.uid)
        return sorted(ranked, key=lambda pod: pod.uid not in protected)

    def _is_refused(self, pod: Pod, node: Node, victims: list[Pod]) -> bool:
        """By our own preempt verb."""
        if not victims or self._settings.dry_run or not self._settings.serves(pod.scheduler):
            return False
        candidates = Candidates.after_preempting({node.name: victims})
        return bool(self._verbs.refused(pod, candidates, self._now))

    def _comes_back(self, victim: Pod, node: Node) -> bool:
        daemonset = self._state.daemonsets.get(victim.workload.key)
        return daemonset is not None and not daemonset.deleting and daemonset.wants(node)
