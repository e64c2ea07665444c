"""Findings grouped by like cause and put into words, for `daemons` and for Events alike."""

from collections import Counter
from collections.abc import Iterable

from pydantic import BaseModel, ConfigDict
from pydantic.alias_generators import to_camel

from extender.model.daemonset import DaemonSet
from extender.model.quantity import spell
from extender.policy.diagnosis import Cause, Finding
from extender.policy.settings import DaemonSettings
from extender.policy.state import State


class Report(BaseModel):
    model_config = ConfigDict(
        alias_generator=to_camel, validate_by_name=True, serialize_by_alias=True
    )


class Problem(Report):
    cause: Cause
    summary: str
    nodes: list[str]
    would_move: dict[str, list[str]]
    """By node, the pods to evict."""
    moves: str
    next_step: str


def group(
    settings: DaemonSettings, state: State, daemonset: DaemonSet, findings: Iterable[Finding]
) -> list[Problem]:
    """The largest group first."""
    groups: dict[object, list[Finding]] = {}
    for finding in findings:
        # Ports differ only in their holders, of which there may be one a node.
        detail = finding.detail.partition(" ")[0] if finding.cause is Cause.PORT else finding.detail
        key = (finding.cause, detail, frozenset(finding.short), finding.obstacle)
        groups.setdefault(key, []).append(finding)
    return [
        Problem(
            cause=alike[0].cause,
            summary=_summary(alike),
            nodes=sorted(finding.node for finding in alike),
            would_move={f.node: [str(pod) for pod in f.victims] for f in alike if f.victims},
            moves=_moves(state, alike),
            next_step=_next_step(settings, daemonset, alike[0]),
        )
        for alike in sorted(groups.values(), key=len, reverse=True)
    ]


def some(items: Iterable[str], most: int = 3) -> str:
    listed = list(items)
    rest = f" and {len(listed) - most} more" if len(listed) > most else ""
    return ", ".join(listed[:most]) + rest


def count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def _summary(alike: list[Finding]) -> str:
    first = alike[0]
    amounts = []
    for resource in sorted(first.short):
        ends = {pick(f.short[resource] for f in alike) for pick in (min, max)}
        amounts.append(f"{resource} by {' to '.join(spell(resource, n) for n in sorted(ends))}")
    short = f"short of {', '.join(amounts)}" if amounts else ""
    match first.cause:
        case Cause.SHORT:
            return ", ".join(filter(None, (short, first.detail)))
        case Cause.PORT:
            others = len({finding.detail for finding in alike}) - 1
            holders = f" and {count(others, 'other workload')}" if others else ""
            return f"host port {first.detail}{holders}{' and it is ' if short else ''}{short}"
        case Cause.BUDGET:
            return f"{short or 'a host port is taken'}, and PodDisruptionBudget {first.detail}"
        case Cause.TOO_LARGE:
            return f"too large: {short} even beside only the other daemon and static pods"
        case Cause.STRANDED:
            return f"admission added the selector {first.detail}, which these nodes do not match"
        case Cause.LOOSENED:
            return f"admission {first.detail}, but the controller creates no pod for these nodes"
        case Cause.NO_POD:
            return f"no pod exists: {first.detail or 'admission or quota may be refusing it'}"
        case Cause.FAILED:
            return f"its pod has failed ({first.detail or 'no reason given'}) and is in backoff"
        case Cause.GATED:
            return "the pod has a scheduling gate"
        case Cause.FREEING:
            return "pods that are terminating still occupy the room"
        case Cause.EXCLUDED:
            return first.detail
        case Cause.OTHER:
            return f"there is room, but the scheduler says: {first.detail}"


def _moves(state: State, alike: list[Finding]) -> str:
    workloads = Counter(str(state.top(pod.workload)) for f in alike for pod in f.victims)
    return some(f"{count(n, 'pod')} of {workload}" for workload, n in workloads.most_common())


def _next_step(settings: DaemonSettings, daemonset: DaemonSet, finding: Finding) -> str:
    namespace, name = daemonset.reference.namespace, daemonset.reference.name
    if finding.victims:
        if settings.evicts_for(namespace):
            return (
                "wait for the extender to evict; if it is delayed, the DaemonSet's Events say why"
            )
        return f"add {namespace} to daemons.evictFor to let the extender make this room"
    if finding.obstacle:
        return f"free it by hand; the extender will not, because {finding.obstacle}"
    return {
        Cause.BUDGET: "relax that budget, or add replicas to the workload that it guards",
        Cause.TOO_LARGE: "lower the DaemonSet's requests, or keep it off these nodes",
        Cause.STRANDED: "exempt the namespace, or put that selector in the template; on a live "
        f"DaemonSet, `tabu-extender fix {name} -n {namespace}` does so",
        Cause.LOOSENED: "make the same change in the template if these nodes should run it",
        Cause.NO_POD: "mend what the DaemonSet's FailedCreate Events name",
        Cause.EXCLUDED: "change the node, or the template's selector or tolerations",
        Cause.FAILED: "see the pod's status.message, and the kubelet's log",
        Cause.GATED: "see to the controller that owns the gate",
        Cause.FREEING: "wait for them to go",
        Cause.OTHER: "mend what the scheduler names",
    }[finding.cause]
