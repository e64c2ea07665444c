"""What keeps a daemon pod off its node, and whose eviction would let it on."""

from collections import Counter
from collections.abc import Callable, Collection

from msgspec.structs import replace

from extender.model import names
from extender.model.admission import compare
from extender.model.daemonset import DaemonSet
from extender.model.evictions import Obstacle
from extender.model.node import Node
from extender.model.placement import satisfies, spell_expression, spell_taint
from extender.model.pod import Pod
from extender.model.reports import Finding, StuckBy
from extender.model.resources import Resources, shortfall, total
from extender.model.settings import Settings
from extender.policy.eviction.search import Candidate, Cost, best_set
from extender.policy.eviction.vacancies import Vacancies
from extender.policy.eviction.victims import Victims
from extender.policy.room.fit import countable, is_blocked_otherwise
from extender.policy.state import State

ObstacleOf = Callable[[Pod, int], Obstacle | None]
"""For a pod and the daemon pod's rank."""


def obstruction(daemonset: DaemonSet, pod: Pod, node: Node) -> Finding | None:
    """What keeps the pod off the node however much room there is."""
    if not pod.placement.selects(node.name, node.labels):
        added = [e for e in compare(daemonset, pod).added if not satisfies(node.labels, e)]
        if added and pod.template_generation == daemonset.template_generation:
            return Finding(node.name, StuckBy.STRANDED, ", ".join(map(spell_expression, added)))
        return Finding(node.name, StuckBy.EXCLUDED, "the node no longer matches its selector")
    if taints := pod.placement.untolerated(node.taints):
        detail = f"untolerated taint {', '.join(map(spell_taint, taints))}"
        return Finding(node.name, StuckBy.EXCLUDED, detail)
    if is_blocked_otherwise(pod):
        return Finding(node.name, StuckBy.OTHER, pod.unschedulable)
    return Finding(node.name, StuckBy.GATED) if pod.gated else None


class Planner:
    def __init__(self, settings: Settings, state: State, vacancies: Vacancies) -> None:
        self._settings = settings
        self._state = state
        self._vacancies = vacancies
        self.victims = Victims(settings, state)

    def examine(
        self,
        daemonset: DaemonSet,
        pod: Pod,
        node: Node,
        residents: Collection[Pod],
        obstacle_of: ObstacleOf,
        explain: bool = True,
    ) -> Finding | None:
        """None if nothing keeps the pod off. To `explain` a lack of victims takes a new search."""
        if finding := obstruction(daemonset, pod, node):
            return finding
        wanted = countable(pod.demand, node, pod.unschedulable)
        staying = [resident for resident in residents if not resident.deleting]
        fixed = total(p.demand.resources for p in staying if p.daemon or p.mirror)
        if short := shortfall(wanted, node.allocatable, fixed):
            return Finding(node.name, StuckBy.TOO_LARGE, short=short)

        used = total(p.demand.resources for p in staying + self._state.rivals(pod, node.name))
        short = shortfall(wanted, node.allocatable, used)
        holders = [other for other in staying if pod.demand.clash(other.demand)]
        if holders:
            port, holder = pod.demand.clash(holders[0].demand), self._state.top(holders[0].workload)
            finding = Finding(node.name, StuckBy.PORT, f"{port} is held by {holder}", short)
        elif short:
            finding = Finding(node.name, StuckBy.SHORT, short=short)
        elif not fits(pod, node, residents):
            return Finding(node.name, StuckBy.FREEING)
        else:
            return (
                Finding(node.name, StuckBy.OTHER, pod.unschedulable) if pod.unschedulable else None
            )
        if veto := _veto(daemonset, pod, node):
            return replace(finding, veto=veto)

        rank = self._settings.daemons.rank(pod.priority)
        obstacles = {p.uid: obstacle_of(p, rank) for p in staying if not (p.daemon or p.mirror)}
        movable = [other for other in staying if obstacles.get(other.uid, True) is None]
        victims = self._search(node, movable, short, holders)
        for rival in self._ahead_of(pod, node):
            if not (victims and fits(rival, node, [p for p in staying if p not in victims])):
                continue
            # It would take the freed room first, so there must be enough for both.
            if pod.demand.clash(rival.demand):
                return replace(finding, veto="another daemon pod waits for that port")
            used = total([used, rival.demand.resources])
            if (short := shortfall(wanted, node.allocatable, used)) != finding.short:
                detail = finding.detail or "with another daemon pod that waits"
                finding = replace(finding, short=short, detail=detail)
                victims = self._search(node, movable, short, holders)
        if victims or not explain:
            return replace(finding, victims=victims)
        if victims := self._search(node, movable, short, holders, within_budgets=False):
            return replace(finding, cause=StuckBy.BUDGET, detail=self._blocking(victims))
        in_the_way = holders or [
            p for p in staying if not short.keys().isdisjoint(p.demand.resources)
        ]
        counts = Counter(filter(None, (obstacles.get(other.uid) for other in in_the_way)))
        return replace(finding, obstacles=counts)

    def _search(
        self,
        node: Node,
        movable: list[Pod],
        short: Resources,
        port_holders: list[Pod],
        within_budgets: bool = True,
    ) -> tuple[Pod, ...]:
        # To the search, a port holder is a resource that only that pod frees.
        need = {**short, **{holder.uid: 1 for holder in port_holders}}
        candidates = []
        for pod in movable:
            budgets = self.victims.budgets(pod) if within_budgets else []
            # The API refuses outright to evict a pod that two budgets cover.
            if len(budgets) > 1 or (budgets and not budgets[0].allowed):
                continue
            asked = pod.demand.resources
            cost = Cost(
                homeless=not self._vacancies.has_one_for(pod),
                top_priority=pod.priority,
                started=pod.has_run,
                pods=1,
                only_replica=self.victims.is_only_replica(pod),
                share=node.share(asked),
            )
            budget = budgets[0] if budgets else None
            candidates.append(Candidate(pod, {**asked, pod.uid: 1}, budget, cost))
        return best_set(candidates, need)

    def _ahead_of(self, pod: Pod, node: Node) -> list[Pod]:
        """The other daemon pods waiting for this node that the scheduler would try first."""
        return sorted(
            (
                other
                for other in self._state.pending_daemons.of(node.name).values()
                if other.workload.name != pod.workload.name
                and _turn(other) < _turn(pod)
                and not (other.gated or other.nominated or is_blocked_otherwise(other))
                and node.accepts(other.placement)
            ),
            key=_turn,
        )

    def _blocking(self, victims: tuple[Pod, ...]) -> str:
        charged = [self.victims.budgets(victim) for victim in victims]
        for budgets in charged:
            if len(budgets) > 1:
                return f"{' and '.join(map(str, budgets))} overlap"
        counts = Counter(budgets[0] for budgets in charged if budgets)
        return ", ".join(f"{b} allows {b.allowed}" for b, n in counts.items() if n > b.allowed)


def fits(pod: Pod, node: Node, others: Collection[Pod]) -> bool:
    used = total(other.demand.resources for other in others)
    wanted = countable(pod.demand, node, pod.unschedulable)
    return not shortfall(wanted, node.allocatable, used) and not any(
        pod.demand.clash(other.demand) for other in others
    )


def _turn(pod: Pod) -> tuple[int, float, str]:
    return -pod.priority, pod.created, pod.uid


def _veto(daemonset: DaemonSet, pod: Pod, node: Node) -> str:
    if node.is_down:
        return "the node is not Ready, so no victim would finish terminating"
    if daemonset.opted_out:
        return f"the DaemonSet opts out with {names.HOLD_ROOM}"
    if daemonset.deleting:
        return "the DaemonSet is being deleted"
    if pod.nominated:
        return "the scheduler is already preempting for it"
    if pod.never_preempts:
        return "its pods have a negative priority or preemptionPolicy: Never"
    if other := pod.needs_besides_room:
        return f"its pods have {other}, so room alone may not be enough"
    return ""
