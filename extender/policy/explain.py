"""Every objection to one pod, across all nodes."""

import math
from datetime import datetime
from typing import Literal

from extender.model.memory import moment
from extender.model.pod import Pod
from extender.policy.engine import Engine
from extender.policy.objection import MESSAGES, Rule
from extender.policy.offer import Offer
from extender.policy.reports import Report, some


class Reason(Report):
    effect: Literal["forbidden", "avoided"]
    rule: Rule
    evidence: str
    until: datetime | None
    nodes: list[str]


class Explanation(Report):
    pod: str
    workload: str
    bound_to: str | None
    objections: list[Reason]
    other_nodes: int
    """How many nodes the extender has nothing against. The scheduler's own rules still apply."""
    notes: list[str]


def explain(engine: Engine, pod: Pod, now: float) -> Explanation:
    state = engine.state
    offer = Offer(lambda: list(state.nodes))
    objections = (
        engine.avoidance.after_eviction(pod, offer, now)
        | engine.verbs.avoided(pod, offer, now)
        | engine.verbs.refused(pod, offer, now)
    )
    groups: dict[tuple[Rule, str, float], list[str]] = {}
    for node, objection in sorted(objections.items()):
        until = objection.until if objection.until == math.inf else round(objection.until)
        groups.setdefault((objection.rule, objection.evidence, until), []).append(node)

    notes = [
        f"Ignored on {carrier}: {problem}"
        for carrier, lists in state.node_lists(pod)
        for problem in lists.problems
    ]
    for carrier, lists in state.node_lists(pod):
        if unknown := sorted({*lists.forbid, *lists.avoid} - state.nodes.keys()):
            notes.append(f"Listed on {carrier}, but not in the cluster: {some(unknown)}")
    if pod.daemon:
        notes.append("Tabus and holds never apply to DaemonSet pods; see `tabu-extender daemons`.")
    elif pod.node:
        notes.append("The pod is already bound; this is what a pod like it would meet now.")
    if pod.unschedulable:
        notes.append(f"The scheduler last said: {pod.unschedulable}")
    if not state.fresh:
        notes.append("The extender's view of the cluster is stale, so it holds no room.")
    return Explanation(
        pod=str(pod),
        workload=str(state.top(pod.workload)),
        bound_to=pod.node or None,
        objections=[
            Reason(
                effect="forbidden" if rule in MESSAGES else "avoided",
                rule=rule,
                evidence=evidence,
                until=None if until == math.inf else moment(until),
                nodes=nodes,
            )
            for (rule, evidence, until), nodes in groups.items()
        ],
        other_nodes=len(state.nodes) - len(objections),
        notes=notes,
    )
