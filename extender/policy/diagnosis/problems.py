"""Findings grouped by like cause and put into words, for `daemons` and for Events alike."""

from collections import Counter
from collections.abc import Iterable

from extender.model import names
from extender.model.daemonset import DaemonSet
from extender.model.evictions import MAX_HOMELESS, MAX_VICTIMS, Delay, Obstacle
from extender.model.pod import Pod
from extender.model.quantity import spell
from extender.model.reports import Finding, Problem, StuckBy, count, some
from extender.policy.eviction.gate import Gate
from extender.policy.state import State

_CONSENT = f'annotate them {names.EVICTABLE}: "true"'
# What such pods are, and the way out if there is one.
_OBSTACLES = {
    Obstacle.NOT_A_REPLICA: ("not of a Deployment, ReplicaSet or StatefulSet", ""),
    Obstacle.PRIORITY: ("of a higher priority", "raise the DaemonSet's or daemons.minPriority"),
    Obstacle.MARKED: ("marked not to be evicted", "remove the mark"),
    Obstacle.CLAIM: ("with a volume or resource claim", ""),
    Obstacle.PINNED: ("pinned to the node", ""),
    Obstacle.OTHER_SCHEDULER: (
        "of a scheduler outside daemons.schedulers",
        "route them to ours, and restart them",
    ),
    Obstacle.LOCAL_STORAGE: (
        "with data in an emptyDir or hostPath",
        f"name the volume in daemons.disposableVolumes, or {_CONSENT}",
    ),
    Obstacle.ONLY_REPLICA: ("without a second replica", f"add a replica, or {_CONSENT}"),
    Obstacle.REFUSED: ("whose eviction the API server refused", "see the EvictionFailed Event"),
    Obstacle.NOT_ALL_READY: ("of a workload that is not all Ready", "mend that workload"),
}


def group(gate: Gate, daemonset: DaemonSet, findings: Iterable[Finding]) -> list[Problem]:
    """The largest group first."""
    groups: dict[object, list[Finding]] = {}
    for finding in findings:
        key = (_gist(finding), frozenset(finding.short), finding.veto, bool(finding.victims))
        groups.setdefault(key, []).append(finding)
    return [
        Problem(
            cause=alike[0].cause,
            stuck=alike[0].cause.is_stuck,
            summary=_summary(alike),
            nodes=sorted(finding.node for finding in alike),
            would_move={f.node: [str(pod) for pod in f.victims] for f in alike if f.victims},
            moves=by_workload(gate.state, (pod for f in alike for pod in f.victims)),
            next_step=_next_step(gate, daemonset, alike),
        )
        for alike in sorted(groups.values(), key=len, reverse=True)
    ]


def _gist(finding: Finding) -> tuple[StuckBy, str]:
    """Without the port's holder, the budget or the displaced: there may be another on each node."""
    if finding.cause is StuckBy.PORT:
        return finding.cause, finding.detail.partition(" ")[0]
    names_others = finding.cause in (StuckBy.BUDGET, StuckBy.DISPLACES)
    return finding.cause, "" if names_others else finding.detail


def _summary(alike: list[Finding]) -> str:
    first = alike[0]
    amounts = []
    for resource in sorted(first.short):
        ends = {pick(f.short[resource] for f in alike) for pick in (min, max)}
        amounts.append(f"{resource} by {' to '.join(spell(resource, n) for n in sorted(ends))}")
    short = f"short of {', '.join(amounts)}" if amounts else ""
    named = some(sorted({part for finding in alike for part in finding.detail.split(", ")}))
    match first.cause:
        case StuckBy.SHORT:
            return ", ".join(filter(None, (short, first.detail)))
        case StuckBy.PORT:
            others = len({finding.detail for finding in alike}) - 1
            holders = f" and {count(others, 'other workload')}" if others else ""
            return f"host port {first.detail}{holders}{' and it is ' if short else ''}{short}"
        case StuckBy.BUDGET:
            return f"{short or 'a host port is taken'}, and PodDisruptionBudget {named}"
        case StuckBy.TOO_LARGE:
            return f"too large: {short} even beside only the other daemon and static pods"
        case StuckBy.STRANDED:
            return f"admission added the selector {first.detail}, which these nodes do not match"
        case StuckBy.LOOSENED:
            return f"admission {first.detail}, but the controller creates no pod for these nodes"
        case StuckBy.NO_POD:
            return f"no pod exists: {first.detail or 'admission or quota may be refusing it'}"
        case StuckBy.FAILED:
            return f"its pod has failed ({first.detail or 'no reason given'}) and is in backoff"
        case StuckBy.GATED:
            return "the pod has a scheduling gate"
        case StuckBy.FREEING:
            return "pods that are terminating still occupy the room"
        case StuckBy.LINGERING:
            return f"the pods in its room do not finish terminating: {first.detail}"
        case StuckBy.PREEMPTS:
            return "the scheduler preempts for it"
        case StuckBy.DISPLACES:
            return f"it preempts the pod of {named}, which is then stuck"
        case StuckBy.UNSEEN:
            return f"scheduler {first.detail} has not looked at the pod"
        case StuckBy.UNEXAMINED:
            return f"not examined; the scheduler says: {first.detail}"
        case StuckBy.EXCLUDED:
            return first.detail
        case StuckBy.OTHER:
            return f"room is not what it lacks; the scheduler says: {first.detail}"


def by_workload(state: State, pods: Iterable[Pod]) -> str:
    workloads = Counter(str(state.top(pod.workload)) for pod in pods)
    return some(
        workload if workload.startswith("Pod ") else f"{count(n, 'pod')} of {workload}"
        for workload, n in sorted(workloads.items(), key=lambda item: (-item[1], item[0]))
    )


def _obstacles(alike: list[Finding]) -> str:
    counts = sum((Counter(finding.obstacles) for finding in alike), Counter[Obstacle]())
    if not counts:
        return f"free it by hand: no {MAX_VICTIMS} or fewer pods would free enough"
    parts = []
    for obstacle, number in counts.most_common():
        what, way_out = _OBSTACLES[obstacle]
        parts.append(f"{count(number, 'pod')} {what}{f' ({way_out})' if way_out else ''}")
    return f"free it by hand, or let more pods move. The extender may not evict {'; '.join(parts)}"


def _next_step(gate: Gate, daemonset: DaemonSet, alike: list[Finding]) -> str:
    namespace, name, finding = daemonset.reference.namespace, daemonset.reference.name, alike[0]
    if finding.victims:
        if not gate.settings.daemons.evicts_for(namespace):
            return f"add {namespace} to daemons.evictFor to let the extender make this room"
        if gate.settings.dry_run:
            return "switch dryRun off to let the extender make this room"
        if finding.veto:
            return f"wait, or see to their finalizers: nothing is evicted while {finding.veto}"
        if gate.pause(len({victim.workload for victim in finding.victims})) is Delay.CLUSTER_FULL:
            return (
                "add capacity: evictions have stopped, because at most "
                f"{MAX_HOMELESS} victims may be without a node at once"
            )
        return "wait for the extender to evict; if it is delayed, the DaemonSet's Events say why"
    if finding.veto:
        return f"free it by hand; the extender will not, because {finding.veto}"
    if finding.cause in (StuckBy.SHORT, StuckBy.PORT):
        return _obstacles(alike)
    return {
        StuckBy.BUDGET: "relax that budget, or add replicas to the workload that it guards",
        StuckBy.TOO_LARGE: "lower the DaemonSet's requests, or keep it off these nodes",
        StuckBy.STRANDED: "exempt the namespace, or put that selector in the template; on a live "
        f"DaemonSet, `tabu-extender fix {name} -n {namespace}` does so",
        StuckBy.LOOSENED: "make the same change in the template if these nodes should run it",
        StuckBy.NO_POD: "mend what the DaemonSet's FailedCreate Events name",
        StuckBy.EXCLUDED: "change the node, or the template's selector or tolerations",
        StuckBy.FAILED: "see the pod's status.message, and the kubelet's log",
        StuckBy.GATED: "see to the controller that owns the gate",
        StuckBy.FREEING: "wait for them to go",
        StuckBy.LINGERING: "see to their finalizers, and to the node's kubelet",
        StuckBy.PREEMPTS: "wait for the victims to go",
        StuckBy.DISPLACES: "give that DaemonSet as high a priority, or lower the requests",
        StuckBy.UNSEEN: "see that this scheduler runs, or mend the template's schedulerName",
        StuckBy.UNEXAMINED: f"`tabu-extender daemons -n {namespace}` reads every pod, and "
        "examines these too",
        StuckBy.OTHER: "mend what the scheduler names",
    }[finding.cause]
