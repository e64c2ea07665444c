"""What would happen if these DaemonSets were applied together."""

from collections.abc import Collection, Sequence

from msgspec.structs import astuple, replace

from extender.model.admission import compare
from extender.model.daemonset import DaemonSet
from extender.model.node import Node
from extender.model.pod import Pod
from extender.model.proposal import Proposal
from extender.model.reports import Finding, Health, StuckBy
from extender.model.resources import Resources, minus, total
from extender.model.workload import Workload
from extender.policy.diagnosis.daemons import Diagnosis, loosened
from extender.policy.diagnosis.warnings import outgrown

# With these the pod would take no room even on a fresh node of the same kind.
_NEVER_THERE = (StuckBy.TOO_LARGE, StuckBy.STRANDED, StuckBy.EXCLUDED)


class Forecast:
    def __init__(self, diagnosis: Diagnosis) -> None:
        self._diagnosis = diagnosis
        self._state = state = diagnosis.state
        self._residents: dict[str, Collection[Pod]] = {
            name: state.residents.of(name).values() for name in state.nodes
        }
        self._fixed = {
            name: [pod for pod in pods if (pod.daemon or pod.mirror) and not pod.deleting]
            for name, pods in self._residents.items()
        }

    def of(self, proposals: Sequence[Proposal]) -> list[Health]:
        """Each finds the room that those before it in the scheduler's queue have left."""
        queue = sorted(proposals, key=lambda one: -one.pod.priority if one.pod else 0)
        found = {id(proposal): self._apply(proposal) for proposal in queue}
        return [found[id(proposal)] for proposal in proposals]

    def _apply(self, proposal: Proposal) -> Health:
        daemonset, nodes = proposal.daemonset, self._state.nodes.values()
        for present in self._state.daemonsets.values():
            if str(present) == str(daemonset):
                daemonset = replace(daemonset, reference=present.reference)
        before, notes = self._left_by_daemons(), list(proposal.notes)
        findings: list[Finding | None] = []
        if proposal.pod is None:
            refused = filter(daemonset.wants, nodes)
            findings += (Finding(node.name, StuckBy.NO_POD, proposal.refusal) for node in refused)
        else:
            pod = replace(proposal.pod, workload=Workload(*astuple(daemonset.reference)))
            changes = compare(daemonset, pod)
            findings += (
                self._add(daemonset, pod, node, proposal.surges)
                if daemonset.wants(node)
                else loosened(daemonset, changes, node)
                for node in nodes
            )
            if other := pod.needs_besides_room:
                notes.append(f"Its pods have {other}, which was not judged.")
        health = self._diagnosis.summarize(daemonset, findings)
        health.warnings += outgrown(self._state, before, self._left_by_daemons())
        health.notes += notes
        return health

    def _add(self, daemonset: DaemonSet, pod: Pod, node: Node, surges: bool) -> Finding | None:
        def less_predecessor(pods: Collection[Pod]) -> list[Pod]:
            return [p for p in pods if not p.daemon or p.workload.key != daemonset.key]

        residents = self._residents[node.name]
        finding, after = self._diagnosis.judge(
            daemonset, pod, node, residents if surges else less_predecessor(residents)
        )
        if after is not None:
            self._residents[node.name] = [*less_predecessor(after), pod]
        if not (finding and finding.cause in _NEVER_THERE):
            self._fixed[node.name] = [*less_predecessor(self._fixed[node.name]), pod]
        return finding

    def _left_by_daemons(self) -> dict[str, Resources]:
        return {
            name: minus(node.allocatable, total(p.demand.resources for p in self._fixed[name]))
            for name, node in self._state.nodes.items()
        }
