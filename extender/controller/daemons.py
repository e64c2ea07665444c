"""The leader looks over the DaemonSets and reports, once each, those that are stuck."""

import asyncio
import time

from extender.cluster.lease import Lease
from extender.controller.slices import in_slices
from extender.model.daemonset import DaemonSet
from extender.model.pod import Pod
from extender.policy.diagnosis import Cause, Diagnosis, Finding
from extender.policy.engine import Engine
from extender.policy.reports import Problem, count, group, some

SAMPLE_NODES = 3
REPEAT_AFTER = 1800.0
"""Events expire after an hour."""

Stuck = dict[tuple[str, str, str], int]
"""How many nodes lack a pod, by namespace, DaemonSet and reason."""

_REASONS = {
    Cause.STRANDED: "AdmissionMismatch",
    Cause.LOOSENED: "AdmissionLoosened",
    Cause.NO_POD: "DaemonPodRefused",
    Cause.SHORT: "NoRoom",
    Cause.PORT: "NoRoom",
    Cause.BUDGET: "NoRoom",
    Cause.TOO_LARGE: "NoRoom",
}


class DaemonReporter:
    def __init__(self, engine: Engine, lease: Lease) -> None:
        self._engine = engine
        self._state = engine.state
        self._settings = engine.settings.daemons
        self._lease = lease
        self._missing_since: dict[str, float] = {}
        self._told: dict[tuple[str, str], tuple[str, float]] = {}
        self.stuck: Stuck = {}

    async def run(self) -> None:
        while True:
            began = time.monotonic()
            stuck: Stuck = {}
            if self._lease.leading and self._state.fresh:
                for daemonset in list(self._state.daemonsets.values()):
                    stuck |= await self._report(daemonset)
            self.stuck = stuck
            known = self._state.daemonsets
            self._told = {key: told for key, told in self._told.items() if key[0] in known}
            self._missing_since = {u: t for u, t in self._missing_since.items() if u in known}
            # The larger the cluster, the rarer the survey.
            await asyncio.sleep(1 + min(10 * (time.monotonic() - began), 60))

    async def _report(self, daemonset: DaemonSet) -> Stuck:
        findings, unplanned = await self._survey(daemonset)
        by_reason: dict[str, list[Problem]] = {}
        for problem in group(self._settings, self._state, daemonset, findings):
            if problem.cause in _REASONS:
                by_reason.setdefault(_REASONS[problem.cause], []).append(problem)

        stuck = {}
        for reason, problems in by_reason.items():
            nodes = sum(len(problem.nodes) for problem in problems)
            message = " ".join(map(_sentence, problems))
            if reason == "NoRoom" and unplanned:
                nodes += unplanned
                message += (
                    f" Pods wait on {count(unplanned, 'more node')}; see `tabu-extender daemons`."
                )
            stuck[daemonset.reference.namespace, daemonset.reference.name, reason] = nodes
            told, at = self._told.get((daemonset.uid, reason), ("", 0.0))
            if message != told or time.monotonic() > at + REPEAT_AFTER:
                self._told[daemonset.uid, reason] = (message, time.monotonic())
                self._engine.notices.warn(daemonset.reference, reason, message)
        return stuck

    async def _survey(self, daemonset: DaemonSet) -> tuple[list[Finding], int]:
        """The findings, and how many more waiting pods there are than were planned for."""
        now = time.time()
        if daemonset.missing <= 0:
            self._missing_since.pop(daemonset.uid, None)
        refused = daemonset.missing > 0 and (
            now >= self._missing_since.setdefault(daemonset.uid, now) + self._settings.evict_after
        )
        changes = self._engine.admissions.of(daemonset)
        await asyncio.sleep(0)
        waiting = any(pod.unschedulable for pod in self._state.replicas(daemonset.reference))
        if daemonset.deleting or not (waiting or refused or changes.loosening):
            return [], 0

        diagnosis = Diagnosis(self._settings, self._state)
        findings: list[Finding | None] = []
        planned = unplanned = 0
        async for item in in_slices(diagnosis.survey(daemonset, changes)):
            if not isinstance(item, Pod):
                if item and (refused or item.cause is not Cause.NO_POD):
                    findings.append(item)
            elif self._engine.evictions.is_due(item, now) and item.target in self._state.nodes:
                node = self._state.nodes[item.target]
                if finding := diagnosis.obstruction(daemonset, item, node):
                    findings.append(finding)
                elif planned < SAMPLE_NODES:
                    findings.append(finding := diagnosis.examine(daemonset, item))
                    planned += finding is not None and finding.cause in _REASONS
                else:
                    unplanned += 1
        return [finding for finding in findings if finding], unplanned


def _sentence(problem: Problem) -> str:
    nodes = f"On {count(len(problem.nodes), 'node')} ({some(problem.nodes)})"
    moves = f" Would move: {problem.moves}." if problem.moves else ""
    return f"{nodes}: {problem.summary}.{moves} Next step: {problem.next_step}."
