"""Every objection to one pod, across all nodes: what each verb would answer, and why."""

import math
from typing import Any

from extender.model.candidates import Candidates
from extender.model.memory import moment
from extender.model.objection import Cause, Objections
from extender.model.pod import Pod
from extender.model.reports import Explanation, Reason, some
from extender.policy.scheduling.verbs import Verbs


def explain(verbs: Verbs, pod: Pod, now: float) -> Explanation:
    state, settings = verbs.state, verbs.settings
    nodes = Candidates(lambda: list(state.nodes))
    refused = verbs.refused(pod, nodes, now)
    passed = nodes.less(refused.keys())
    worst = verbs.scored_worst(pod, passed, now)
    tied = {n: why for n, why in verbs.avoided(pod, passed, now).items() if n not in worst}
    spared = verbs.refused(pod, _preempting_daemons(verbs, pod), now)
    spared = {node: why for node, why in spared.items() if why.cause is Cause.DAEMON_SPARED}
    effects = {"forbidden": refused, "avoided": worst, "outweighed": tied, "no-preemption": spared}

    notes = []
    if settings.dry_run:
        notes.append("dryRun is on, so this is only what the extender would do.")
    elif not settings.serves(pod.scheduler):
        notes.append(
            f"The pod's scheduler, {pod.scheduler}, does not ask the extender, so none of this "
            "affects it."
        )
    for carrier, lists in state.node_lists(pod):
        notes += [f"Ignored on {carrier}: {problem}" for problem in lists.problems]
        if unknown := lists.unknown(state.nodes, now):
            notes.append(f"Listed on {carrier}, but not in the cluster: {some(unknown)}")
    if tied:
        notes.append("Outweighed: spreading wants the pod there, or no node is any better.")
    if not pod.node and not all(why.warrants_preemption for why in refused.values()):
        notes.append("While it fits a node that is refused for now, it preempts no pod elsewhere.")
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
        in_force=settings.serves(pod.scheduler) and not settings.dry_run,
        objections=[one for effect, found in effects.items() for one in _grouped(effect, found)],
        other_nodes=len(state.nodes.keys() - refused - worst.keys() - tied.keys() - spared.keys()),
        notes=notes,
    )


def _preempting_daemons(verbs: Verbs, pod: Pod) -> Candidates:
    state, victims = verbs.state, dict[str, list[Pod]]()
    if verbs.settings.daemons.are_spared_by(pod):
        for key in state.daemonsets:
            for daemon in state.members.of(key).values():
                if daemon.node in state.nodes and daemon.priority < pod.priority:
                    victims.setdefault(daemon.node, []).append(daemon)
    return Candidates.after_preempting(victims)


def _grouped(effect: Any, objections: Objections) -> list[Reason]:
    groups: dict[tuple[Cause, str, float], list[str]] = {}
    for node, why in sorted(objections.items()):
        until = why.until if why.until == math.inf else round(why.until)
        groups.setdefault((why.cause, why.evidence, until), []).append(node)
    return [
        Reason(
            effect=effect,
            rule=cause,
            evidence=evidence,
            until=None if until == math.inf else moment(until),
            nodes=nodes,
        )
        for (cause, evidence, until), nodes in groups.items()
    ]
