"""Why a DaemonSet has no running pod on a node, and what would change that."""

from collections.abc import Collection, Iterable, Iterator

from msgspec.structs import replace

from extender.model.admission import Changes, latest_changes
from extender.model.daemonset import DaemonSet
from extender.model.node import Node
from extender.model.pod import Pod
from extender.model.reports import Finding, Health, Preemption, Problem, StuckBy
from extender.policy.diagnosis import warnings
from extender.policy.diagnosis.preemption import Scheduler
from extender.policy.diagnosis.problems import by_workload, group
from extender.policy.eviction.gate import Gate
from extender.policy.eviction.planner import obstruction
from extender.policy.scheduling.verbs import Verbs

_UNSEEN_AFTER = 120.0
"""Long enough for a scheduler to get through a pod for each of 5,000 nodes."""
_LINGERS_AFTER = 600.0


class Diagnosis:
    """Plans as the gate would, so what it says would be evicted is what would be."""

    def __init__(self, gate: Gate, verbs: Verbs, now: float) -> None:
        self._gate = gate
        self._scheduler = Scheduler(verbs, now)
        self._now = now
        self.state = gate.state
        self.is_due = gate.is_due

    def health(self, daemonset: DaemonSet, refusal: str = "") -> Health:
        """`refusal` is why the controller last failed to create a pod."""
        findings = []
        for item in self.walk(daemonset):
            if finding := self.examine(daemonset, item) if isinstance(item, Pod) else item:
                is_refused = finding.cause is StuckBy.NO_POD
                findings.append(replace(finding, detail=refusal) if is_refused else finding)
        return self.summarize(daemonset, findings)

    def admission(self, daemonset: DaemonSet) -> Changes:
        return latest_changes(daemonset, self.state.members.of(daemonset.key).values())

    def walk(self, daemonset: DaemonSet) -> Iterator[Finding | Pod | None]:
        """One item a node: a finding, the unbound pod to `examine`, or None if all is well."""
        changes = self.admission(daemonset)
        pods: dict[str, Pod] = {}
        for pod in self.state.members.of(daemonset.key).values():
            if not pod.node or pod.node not in pods:
                pods[pod.node or pod.target] = pod
        failed = {pod.node: pod for pod in self.state.ended_daemons.of(daemonset.key).values()}
        for node in list(self.state.nodes.values()):
            if found := pods.get(node.name):
                yield None if found.node else found
            elif not daemonset.wants(node):
                yield loosened(daemonset, changes, node)
            elif node.name in failed:
                yield Finding(node.name, StuckBy.FAILED, failed[node.name].reason)
            else:
                yield Finding(node.name, StuckBy.NO_POD)

    def obstruction(self, daemonset: DaemonSet, pod: Pod) -> Finding | None:
        """The part of `examine` that needs no search."""
        node = self.state.nodes.get(pod.target)
        return obstruction(daemonset, pod, node) if node else None

    def examine(self, daemonset: DaemonSet, pod: Pod) -> Finding | None:
        """What keeps an unbound daemon pod off its node; None if nothing does."""
        if (node := self.state.nodes.get(pod.target)) is None:
            return None
        if not (pod.unschedulable or pod.gated) and self._now > pod.created + _UNSEEN_AFTER:
            return obstruction(daemonset, pod, node) or Finding(
                node.name, StuckBy.UNSEEN, pod.scheduler
            )
        if self.state.sampled is None or node.name in self.state.sampled:
            return self.judge(daemonset, pod, node, self.state.residents.of(node.name).values())[0]
        if pod.nominated:
            return Finding(node.name, StuckBy.PREEMPTS)
        if (finding := obstruction(daemonset, pod, node)) or not pod.unschedulable:
            return finding
        verdict = pod.unschedulable.partition(". ")[0]  # The rest is about preemption.
        return Finding(node.name, StuckBy.UNEXAMINED, verdict)

    def judge(
        self, daemonset: DaemonSet, pod: Pod, node: Node, residents: Collection[Pod]
    ) -> tuple[Finding | None, list[Pod] | None]:
        """Also the node's pods once the scheduler has placed this one, if it will."""
        going = [
            p for p in residents if pod.nominated and p.disrupted and p.priority < pod.priority
        ]
        if not going and (finding := obstruction(daemonset, pod, node)):
            return finding, None
        # A verdict without a nomination is the scheduler's own word that it cannot preempt.
        has_hope = bool(pod.nominated or not pod.unschedulable)
        others = [p for p in residents if p not in going] if going else residents
        placed = replace(pod, preempts=False) if daemonset.node_name else pod
        outcome = self._scheduler.place(placed, node, others) if has_hope else None

        if outcome and (preempted := (*going, *outcome.preempted)):
            if lingering := self._lingering(node, preempted):
                return lingering, None
            displaced = ", ".join(sorted(str(other.workload) for other in outcome.displaced))
            cause = StuckBy.DISPLACES if displaced else StuckBy.PREEMPTS
            return Finding(node.name, cause, displaced, preempted=preempted), outcome.residents
        if outcome and pod.nominated:
            return None, outcome.residents
        gate = self._gate
        finding = gate.planner.examine(daemonset, pod, node, residents, gate.obstacle)
        if finding and finding.cause is StuckBy.FREEING:
            finding = self._lingering(node, residents) or finding
        elif finding and finding.victims and gate.rests_on_others(pod, finding.victims, residents):
            finding = replace(finding, veto="other pods there are terminating")
        return finding, outcome.residents if outcome else None

    def _lingering(self, node: Node, pods: Collection[Pod]) -> Finding | None:
        if node.is_down:
            return Finding(node.name, StuckBy.LINGERING, "the node is not Ready")
        if any(0 < pod.deleting < self._now - _LINGERS_AFTER for pod in pods):
            detail = f"they have been at it for over {_LINGERS_AFTER / 60:g} minutes"
            return Finding(node.name, StuckBy.LINGERING, detail)
        return None

    def problems(self, daemonset: DaemonSet, findings: Iterable[Finding | None]) -> list[Problem]:
        found = (f for f in findings if f and f.cause is not StuckBy.PREEMPTS)
        return group(self._gate, daemonset, found)

    def summarize(self, daemonset: DaemonSet, findings: Collection[Finding | None]) -> Health:
        state, problems = self.state, self.problems(daemonset, findings)
        nodes = sum(map(daemonset.wants, state.nodes.values()))
        preempting = [f for f in findings if f and (f.preempted or f.cause is StuckBy.PREEMPTS)]
        victims = [pod for finding in preempting for pod in finding.preempted]
        preemption = Preemption(
            victims=dict(sorted((f.node, sorted(map(str, f.preempted))) for f in preempting)),
            cost=by_workload(state, victims),
        )
        return Health(
            namespace=daemonset.reference.namespace,
            name=daemonset.reference.name,
            nodes=nodes,
            stuck=sum(len(problem.nodes) for problem in problems if problem.stuck),
            problems=problems,
            preemption=preemption if preempting else None,
            warnings=list(warnings.of_preemption(state, self._scheduler, victims))
            if nodes
            else [warnings.runs_nowhere(state, daemonset)],
            notes=[],
        )


def loosened(daemonset: DaemonSet, changes: Changes, node: Node) -> Finding | None:
    loosens = (changes.dropped or changes.tolerations) and not daemonset.node_name
    if loosens and node.accepts(changes.placement(daemonset)):
        return Finding(node.name, StuckBy.LOOSENED, changes.loosening)
    return None
