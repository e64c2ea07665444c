"""A workload avoids the nodes that lost or rejected its pods, until one does well there."""

from collections import Counter

from msgspec.structs import astuple, replace

from extender.model.candidates import Candidates
from extender.model.duration import spell_duration
from extender.model.memory import Tabu
from extender.model.objection import Cause, Objection, Objections, Weight
from extender.model.pod import Pod
from extender.model.status import Fault
from extender.model.workload import Workload
from extender.policy.changes import Bound, DidWell, Lost, OwnerChanged, PodChange, Started
from extender.policy.rule import Events, observes
from extender.policy.tabu.store import BANS, LOSSES, TabuRule, Tabus

_KINDS = (*BANS, *LOSSES)
_EVICTIONS = (Cause.PRESSURE, Cause.EVICTED)
_AFTER_STARTING = (Cause.CRASH_LOOP, Cause.FAILED)

_STORIES = {
    Cause.PRESSURE: "was evicted under node pressure",
    Cause.EVICTED: "was evicted through the Eviction API",
    Cause.STUCK: "never started",
    Cause.CRASH_LOOP: "was crash-looping",
    Cause.FAILED: "failed",
}


class Avoidance(TabuRule):
    avoids = True

    def __init__(self, tabus: Tabus) -> None:
        super().__init__(tabus)
        # Nothing links a replacement to its predecessor, so they are only counted.
        self._unreplaced = Counter[Workload]()

    def assess(self, pod: Pod, candidates: Candidates, now: float) -> Objections:
        found: Objections = {}
        for node, tabu in self.tabus.against(pod, candidates, _KINDS):
            if now < tabu.avoided_until and not (node in found and tabu.firm_until <= now):
                # A replica that cannot start spreads nothing.
                firm = now < tabu.firm_until and self._runs_only_elsewhere(pod, node, now)
                weight = Weight.FIRM if firm else Weight.SOFT
                found[node] = Objection(tabu.kind, weight, tabu.avoided_until, tabu.story)
        return found

    def _runs_only_elsewhere(self, pod: Pod, node: str, now: float) -> bool:
        residents = self.state.residents.of(node).values()
        return self.state.well_elsewhere(pod, node, now) is not None and not any(
            other.workload == pod.workload and not other.one_shot and other.runs_well(now)
            for other in residents
        )

    @observes(Lost)
    def _avoid(self, change: Lost, now: float) -> Events:
        pod, kind, settings = change.pod, change.cause, self.settings.tabu
        if pod.bare or pod.node not in self.state.nodes or self._is_its_own_fault(pod, now):
            return
        workload, evicted = self.state.workload_of(pod), kind in _EVICTIONS
        old = self.tabus.by_node.of(pod.node).get((kind, workload))
        lasts = settings.avoid_after_eviction if evicted else settings.avoid_after_rejection
        cause = "Evicted" if evicted else pod.trouble
        story = f"{pod.name} {_STORIES[kind]}" + ("" if evicted else f" ({cause})")
        tabu = Tabu(
            kind,
            workload,
            cause,
            old.repeats + 1 if old else 1,
            at=now,
            forbidden_until=now,
            avoided_until=now + lasts,
            firm_until=0.0 if evicted else now + settings.longest_ban,
            since=old.since if old else now,
            evidence=f"pod {pod.namespace}/{story}",
        )
        self.tabus.put(pod.node, tabu)
        self._unreplaced[workload] += kind is not Cause.PRESSURE
        done = "by its replacement" if kind is Cause.EVICTED else f"for {spell_duration(lasts)}"
        if tabu.firm_until <= now or not self._runs_only_elsewhere(pod, pod.node, now):
            done += ", unless that would work against spreading"
        message = (
            f"Pod {story} on node {pod.node}. {self.tabus.consequence(pod, f'avoided {done}')}"
        )
        yield self.tabus.event(pod.node, tabu, "NodeAvoided", message)

    def _is_its_own_fault(self, pod: Pod, now: float) -> bool:
        """A missing Secret, or an image that no other node is seen to have pulled."""
        if pod.fault is Fault.IMAGE:
            return self.state.well_elsewhere(pod, pod.node, now) is None
        return pod.fault is Fault.CONFIG

    @observes(Bound)
    def _replaced(self, change: Bound, now: float) -> Events:
        workload = self.state.workload_of(change.pod)
        if not self._unreplaced.get(workload):
            return
        self._unreplaced[workload] -= 1
        if self._unreplaced[workload]:
            return
        for tabus in self.tabus.of(change.pod, LOSSES):
            for node, tabu in list(tabus.items()):
                if tabu.kind is Cause.EVICTED:
                    yield self.tabus.end(node, tabu, "is no longer avoided after an eviction", now)
                elif tabu.firm_until > (
                    sooner := now + self.settings.tabu.backoff(tabu.repeats + 2)
                ):
                    # It may have been a glitch, and that must not cost the workload a zone.
                    self.tabus.put(node, replace(tabu, at=now, firm_until=sooner))

    @observes(Started, DidWell)
    def _end(self, change: PodChange, now: float) -> Events:
        pod = change.pod
        for tabu in self.tabus.met_by(pod, LOSSES):
            is_enough = isinstance(change, DidWell) or tabu.kind not in _AFTER_STARTING
            # Only a pod that came later says anything new. Its time is in whole seconds.
            if is_enough and (pod.bound_at + 1 > tabu.since or tabu.kind is Cause.STUCK):
                yield self.tabus.end(pod.node, tabu, "runs a pod again", now)

    @observes(OwnerChanged)
    def _forget_retries(self, change: OwnerChanged, now: float) -> None:
        """Many Jobs fail for reasons of their own, and must not fill the nodes' memory."""
        if change.old and (change.new is None or change.new.finished):
            key = (Cause.FAILED, Workload(*astuple(change.old.reference)))
            for node in list(self.tabus.by_key.of(key)):
                self.tabus.drop(node, key, now)

    def tick(self, now: float) -> tuple[()]:
        for workload, count in list(self._unreplaced.items()):
            if not (count and any((kind, workload) in self.tabus.by_key for kind in LOSSES)):
                del self._unreplaced[workload]
        return ()
