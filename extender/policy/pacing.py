"""Poison pods: a workload that node after node rejects gets one attempt at a time."""

from dataclasses import dataclass

from extender.model.pod import Pod
from extender.model.workload import Workload
from extender.policy.bans import Bans
from extender.policy.notices import Notices
from extender.policy.objection import Objection, Rule
from extender.policy.settings import TabuSettings
from extender.policy.state import State
from extender.policy.wakeups import Wakeups

FIRST_PAUSE = 1.0
LONGEST_PAUSE = 30.0


@dataclass(slots=True)
class _Pace:
    pause: float
    next_attempt: float
    pod: str = ""
    """Whose turn it is."""


class Pacing:
    def __init__(
        self, settings: TabuSettings, state: State, bans: Bans, notices: Notices, wakeups: Wakeups
    ) -> None:
        self._settings = settings
        self._state = state
        self._bans = bans
        self._notices = notices
        self._wakeups = wakeups
        self.paces: dict[Workload, _Pace] = {}
        self._last_started: dict[Workload, float] = {}

    def reject(self, pod: Pod, now: float) -> bool:
        """Note a rejection, and say whether the pod rather than the node is to blame."""
        workload = pod.workload
        if self._failing_nodes(workload) < self._settings.poison_nodes:
            return False
        if workload not in self.paces:
            if any(p.admitted and p.workload == workload for p in self._state.replicas(workload)):
                return False
            self.paces[workload] = _Pace(FIRST_PAUSE, now + FIRST_PAUSE)
        self._notices.warn(
            self._state.top(workload),
            "PoisonPod",
            f"At least {self._settings.poison_nodes} nodes rejected this workload's pods and none "
            f"started one (last: {pod.reason}), so the pod's spec is the likely cause. Attempts "
            "are paced until a pod starts or the template changes.",
        )
        return True

    def admit(self, pod: Pod, now: float) -> None:
        if pod.workload in self._bans.by_subject:
            self._last_started[pod.workload] = now
        if self.paces.pop(pod.workload, None):
            self._wakeups.lift(Rule.PACING)

    def judge(self, pod: Pod, now: float) -> Objection | None:
        pace = self.paces.get(pod.workload)
        if pace is None or pace.pod == pod.uid or pace.next_attempt <= now:
            return None
        failing = self._failing_nodes(pod.workload)
        if failing < self._settings.poison_nodes:
            return None
        evidence = f"{failing} nodes rejected {pod.workload} and none started it"
        return Objection(Rule.PACING, pace.next_attempt, evidence, brief=True)

    def attempt(self, pod: Pod, now: float) -> None:
        if (pace := self.paces.get(pod.workload)) and pace.pod != pod.uid:
            pace.pause = min(pace.pause * 2, LONGEST_PAUSE)
            pace.next_attempt = now + pace.pause
            pace.pod = pod.uid

    def expire(self) -> None:
        for known in (self.paces, self._last_started):
            for workload in [w for w in known if w not in self._bans.by_subject]:
                del known[workload]

    def _failing_nodes(self, workload: Workload) -> int:
        """How many nodes have rejected the workload since a pod of it last started."""
        since = self._last_started.get(workload, 0.0)
        tabus = self._bans.by_subject.of(workload).values()
        return sum(1 for tabu in tabus if tabu.repeats and tabu.at > since)
