"""Why a DaemonSet has no running pod on a node, and what would change that."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from enum import StrEnum

from msgspec import Struct
from msgspec.structs import replace

from extender.model import names
from extender.model.budget import Budget
from extender.model.daemonset import DaemonSet
from extender.model.node import Node
from extender.model.placement import satisfies, spell_expression, spell_taint
from extender.model.pod import Pod
from extender.model.resources import Resources, shortfall, total
from extender.policy.admission import Changes, compare
from extender.policy.debts import fixed_load
from extender.policy.settings import DaemonSettings
from extender.policy.state import State
from extender.policy.victims import MAX_VICTIMS, Planner

_NOT_READY = ("node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable")


class Cause(StrEnum):
    SHORT = "short-of-resources"
    PORT = "host-port"
    BUDGET = "blocking-budget"
    TOO_LARGE = "too-large"
    STRANDED = "admission-selector"
    LOOSENED = "admission-loosened"
    NO_POD = "pod-refused"
    EXCLUDED = "excluded"
    FAILED = "pod-failed"
    GATED = "gated"
    FREEING = "terminating-pods"
    OTHER = "other"


class Finding(Struct, frozen=True, gc=False):
    node: str
    cause: Cause
    detail: str = ""
    """The same for all nodes with the same trouble, so that they can be grouped."""
    short: Resources = {}
    victims: tuple[Pod, ...] = ()
    obstacle: str = ""
    """Why there are no victims, where room is the trouble."""


class Diagnosis:
    """One look at the cluster; make a new one after it has changed."""

    def __init__(
        self,
        settings: DaemonSettings,
        state: State,
        budgets: Iterable[Budget] | None = None,
        is_spared: Callable[[Pod], bool] = lambda pod: False,
        is_recovering: Callable[[Pod], bool] = lambda pod: False,
    ) -> None:
        self._settings = settings
        self._state = state
        self._is_spared = is_spared
        self._is_recovering = is_recovering
        budgets = state.budgets.values() if budgets is None else budgets
        self._planner = Planner(budgets, self._is_sole)

    def _is_sole(self, pod: Pod) -> bool:
        if self._is_recovering(pod):
            return False  # It will not be taken until its sibling is back.
        replicas = self._state.replicas(pod.workload)
        return not any(other.ready and other.uid != pod.uid for other in replicas)

    def survey(self, daemonset: DaemonSet, changes: Changes) -> Iterator[Finding | Pod | None]:
        """One item a node: a finding, the unbound pod to `examine`, or None if all is well."""
        pods: dict[str, Pod] = {}
        for pod in self._state.members.of(daemonset.uid).values():
            if not pod.node or pod.node not in pods:
                pods[pod.node or pod.target] = pod
        failed = {pod.node: pod for pod in self._state.ended_daemons.of(daemonset.uid).values()}
        for node in list(self._state.nodes.values()):
            if found := pods.get(node.name):
                yield None if found.node else found
            elif not daemonset.wants(node):
                yield _loosened(daemonset, changes, node)
            elif node.name in failed:
                yield Finding(node.name, Cause.FAILED, failed[node.name].reason)
            else:
                yield Finding(node.name, Cause.NO_POD)

    def predict(self, daemonset: DaemonSet, admitted: Pod) -> Iterator[Finding | None]:
        """One item a node, for a DaemonSet that is not applied yet and a pod from a dry run."""
        changes = compare(daemonset, admitted)
        for node in self._state.nodes.values():
            if daemonset.wants(node):
                # The pods of an earlier version make way for their successors.
                residents = self._state.residents.of(node.name).values()
                others = [pod for pod in residents if pod.workload.uid != daemonset.uid]
                yield self.examine_on(daemonset, admitted, node, others)
            else:
                yield _loosened(daemonset, changes, node)

    def examine(self, daemonset: DaemonSet, pod: Pod) -> Finding | None:
        """What keeps an unbound daemon pod off its node; None if nothing does."""
        if node := self._state.nodes.get(pod.target):
            residents = self._state.residents.of(node.name).values()
            return self.examine_on(daemonset, pod, node, residents)
        return None

    def obstruction(self, daemonset: DaemonSet, pod: Pod, node: Node) -> Finding | None:
        """What keeps the pod off the node however much room there is."""
        if not pod.placement.selects(node.name, node.labels):
            added = [e for e in compare(daemonset, pod).added if not satisfies(node.labels, e)]
            if added and pod.template_generation == daemonset.template_generation:
                return Finding(node.name, Cause.STRANDED, ", ".join(map(spell_expression, added)))
            return Finding(node.name, Cause.EXCLUDED, "the node no longer matches its selector")
        if taints := pod.placement.untolerated(node.taints):
            detail = f"untolerated taint {', '.join(map(spell_taint, taints))}"
            return Finding(node.name, Cause.EXCLUDED, detail)
        return Finding(node.name, Cause.GATED) if pod.gated else None

    def examine_on(
        self, daemonset: DaemonSet, pod: Pod, node: Node, residents: Collection[Pod]
    ) -> Finding | None:
        if finding := self.obstruction(daemonset, pod, node):
            return finding
        wanted = pod.demand.resources
        if short := shortfall(wanted, node.allocatable, fixed_load(residents)):
            return Finding(node.name, Cause.TOO_LARGE, short=short)

        staying = [resident for resident in residents if not resident.deleting]
        nominated = self._state.rivals(pod, node.name)
        used = total(other.demand.resources for other in staying + nominated)
        short = shortfall(wanted, node.allocatable, used)
        if first := next((other for other in staying if pod.demand.clash(other.demand)), None):
            port, holder = pod.demand.clash(first.demand), self._state.top(first.workload)
            finding = Finding(node.name, Cause.PORT, f"{port} is held by {holder}", short)
        elif short:
            finding = Finding(node.name, Cause.SHORT, short=short)
        else:
            return _without_shortage(pod, node, residents)

        if obstacle := _no_eviction_for(daemonset, pod, node):
            return replace(finding, obstacle=obstacle)
        return self._with_plan(finding, pod, node, staying, used)

    def _with_plan(
        self, finding: Finding, pod: Pod, node: Node, staying: list[Pod], used: Resources
    ) -> Finding:
        """The finding with its victims, or with why there are none."""
        short = finding.short
        holders = [other for other in staying if pod.demand.clash(other.demand)]
        rank = self._settings.rank(pod.priority)
        eligible = [
            other
            for other in staying
            if not other.protection and other.priority <= rank and not self._is_spared(other)
        ]
        # Another scheduler would ignore the hold, and put the replacement straight back.
        movable = [other for other in eligible if other.scheduler in self._settings.schedulers]
        victims = self._planner.plan(node, movable, short, holders)
        for rival in self._ahead_of(pod, node):
            if not (victims and _fits(rival, node, [p for p in staying if p not in victims])):
                continue
            # It would take the freed room first, so there must be enough for both.
            if pod.demand.clash(rival.demand):
                return replace(finding, obstacle="another daemon pod waits for that port")
            used = total([used, rival.demand.resources])
            if (short := shortfall(pod.demand.resources, node.allocatable, used)) != finding.short:
                detail = finding.detail or "with another daemon pod that waits"
                finding = replace(finding, short=short, detail=detail)
                victims = self._planner.plan(node, movable, short, holders)
        if victims:
            return replace(finding, victims=victims)
        if victims := self._planner.plan(node, movable, short, holders, within_budgets=False):
            return replace(finding, cause=Cause.BUDGET, detail=self._blocking(victims))
        if len(eligible) > len(movable) and self._planner.plan(node, eligible, short, holders):
            obstacle = "the pods that would free it use a scheduler outside daemons.schedulers"
        else:
            obstacle = f"no {MAX_VICTIMS} or fewer movable pods of priority up to {rank} would do"
        return replace(finding, obstacle=obstacle)

    def _ahead_of(self, pod: Pod, node: Node) -> list[Pod]:
        """The other daemon pods waiting for this node that the scheduler would try first."""
        return sorted(
            (
                other
                for other in self._state.pending_daemons.of(node.name).values()
                if other.workload.name != pod.workload.name
                and _turn(other) < _turn(pod)
                and not (other.gated or other.nominated)
                and node.accepts(other.placement)
            ),
            key=_turn,
        )

    def _blocking(self, victims: tuple[Pod, ...]) -> str:
        charged = [self._planner.charged(victim) for victim in victims]
        for budgets in charged:
            if len(budgets) > 1:
                return f"{' and '.join(map(str, budgets))} overlap"
        counts = Counter(budgets[0] for budgets in charged if budgets)
        return ", ".join(f"{b} allows {b.allowed}" for b, n in counts.items() if n > b.allowed)


def _loosened(daemonset: DaemonSet, changes: Changes, node: Node) -> Finding | None:
    loosens = (changes.dropped or changes.tolerations) and not daemonset.node_name
    if loosens and node.accepts(changes.placement(daemonset)):
        return Finding(node.name, Cause.LOOSENED, changes.loosening)
    return None


def _fits(pod: Pod, node: Node, others: Collection[Pod]) -> bool:
    used = total(other.demand.resources for other in others)
    return not shortfall(pod.demand.resources, node.allocatable, used) and not any(
        pod.demand.clash(other.demand) for other in others
    )


def _without_shortage(pod: Pod, node: Node, residents: Collection[Pod]) -> Finding | None:
    if not _fits(pod, node, residents):
        return Finding(node.name, Cause.FREEING)
    return Finding(node.name, Cause.OTHER, pod.unschedulable) if pod.unschedulable else None


def _turn(pod: Pod) -> tuple[int, float, str]:
    return -pod.priority, pod.created, pod.uid


def _no_eviction_for(daemonset: DaemonSet, pod: Pod, node: Node) -> str:
    if any(taint.key in _NOT_READY for taint in node.taints):
        return "the node is not Ready, so no victim would finish terminating"
    if daemonset.opted_out:
        return f"the DaemonSet opts out with {names.HOLD_ROOM}"
    if daemonset.deleting:
        return "the DaemonSet is being deleted"
    if pod.polite:
        return "its pods have a negative priority or preemptionPolicy: Never"
    if pod.opaque:
        return f"its pods have {pod.opaque}, so room alone may not be enough"
    return ""
