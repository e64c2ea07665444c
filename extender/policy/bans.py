"""Bans after a rejection: their backoff, and the one pod that tries the node afterwards."""

from collections.abc import Iterator, Mapping

from msgspec.structs import replace

from extender.model.duration import spell_duration
from extender.model.memory import Likeness, Subject, Tabu
from extender.model.pod import Pod
from extender.model.resources import Resources
from extender.model.workload import Reference, Workload
from extender.policy.index import Deadlines, Index
from extender.policy.notices import Notices
from extender.policy.objection import Objection, Objections, Rule
from extender.policy.offer import Offer
from extender.policy.settings import TabuSettings
from extender.policy.state import State
from extender.policy.wakeups import Wakeups

Place = tuple[Subject, str]
"""A subject on a node."""


class Bans:
    def __init__(
        self, settings: TabuSettings, state: State, notices: Notices, wakeups: Wakeups
    ) -> None:
        self._settings = settings
        self._state = state
        self._notices = notices
        self._wakeups = wakeups
        self.by_subject = Index[Subject, str, Tabu]()
        self.by_node = Index[str, Subject, Tabu]()
        self.changed: dict[str, None] = {}
        """Nodes whose annotation may no longer agree with this, oldest first."""
        self._any_black_hole = False
        self._trials: dict[Place, tuple[str, float]] = {}
        self._trials_by_pod: dict[str, list[Place]] = {}
        self._ends = Deadlines[Place]()

    def reject(
        self, subject: Subject, node: str, cause: str, now: float, floor: Resources | None = None
    ) -> None:
        old = self.by_node.of(node).get(subject)
        if old and now < old.forbidden_until:
            # Pods that were already on their way fail together; that is one repeat.
            if floor != old.floor:
                self.put(node, replace(old, floor=floor))
            return
        repeats = old.repeats + 1 if old else 1
        ban = min(self._settings.first_ban * 2 ** min(repeats - 1, 32), self._settings.longest_ban)
        avoided = now + ban + self._settings.avoid_after_rejection
        tabu = Tabu(subject, cause, repeats, now, now + ban, avoided, floor)
        self.put(node, tabu)
        self._notices.warn(
            self._about(tabu, node),
            "BlackHole" if isinstance(subject, Likeness) else "NodeBanned",
            f"Node {node} rejected {tabu.whom} ({cause}, repeat {repeats}). It is forbidden "
            f"for {spell_duration(ban)}; then one pod may try it.",
            topic=node,
        )

    def admit(self, pod: Pod, now: float) -> None:
        for tabus in self._against(pod):
            tabu = tabus.get(pod.node)
            # An admission during the ban belongs to the burst that caused it and proves nothing.
            if tabu and tabu.repeats and tabu.forbidden_until <= now and tabu.covers(pod.demand):
                why = "admitted a pod again"
                if isinstance(tabu.subject, Likeness):
                    self.forget(pod.node, tabu.subject, why)
                else:
                    self.put(pod.node, replace(tabu, repeats=0, at=now))
                    self._tell_end(tabu, pod.node, why)

    def put(self, node: str, tabu: Tabu) -> None:
        self.by_subject.put(tabu.subject, node, tabu)
        self.by_node.put(node, tabu.subject, tabu)
        self._any_black_hole |= isinstance(tabu.subject, Likeness)
        self._ends.add(tabu.avoided_until, (tabu.subject, node))
        self._touch(tabu.subject, node)

    def forget(self, node: str, subject: Subject, why: str = "") -> None:
        self.by_subject.drop(subject, node)
        if tabu := self.by_node.drop(node, subject):
            self._touch(subject, node)
            self._wakeups.lift(Rule.BAN, Rule.BLACK_HOLE, Rule.PACING)
            if why:
                self._tell_end(tabu, node, why)

    def _touch(self, subject: Subject, node: str) -> None:
        self.changed[node] = None
        if self._trials.pop((subject, node), None):
            self._wakeups.lift(Rule.TRIAL)

    def expire(self, now: float) -> None:
        for subject, node in self._ends.due(now):
            tabu = self.by_node.of(node).get(subject)
            if tabu and tabu.avoided_until <= now:
                self.forget(node, subject, "has had no more trouble")

    def _against(self, pod: Pod) -> Iterator[Mapping[str, Tabu]]:
        if tabus := self.by_subject.get(pod.workload):
            yield tabus
        if self._any_black_hole and (tabus := self.by_subject.get(Likeness(pod.demand.extended))):
            yield tabus

    def _on_offer(self, pod: Pod, offer: Offer) -> Iterator[tuple[str, Tabu]]:
        for tabus in self._against(pod):
            for node in offer.among(tabus.keys()):
                if tabus[node].covers(pod.demand):
                    yield node, tabus[node]

    def judge(self, pod: Pod, offer: Offer, now: float) -> tuple[Objections, list[Place]]:
        """The refused nodes, and the trials that the pod would begin."""
        refused: Objections = {}
        trials: list[Place] = []
        for node, tabu in self._on_offer(pod, offer):
            if now < tabu.forbidden_until:
                rule = Rule.BLACK_HOLE if isinstance(tabu.subject, Likeness) else Rule.BAN
                refused[node] = Objection(
                    rule, tabu.forbidden_until, _evidence(tabu), brief=tabu.repeats == 1
                )
            elif tabu.repeats and now < tabu.avoided_until:
                uid, until = self._trials.get((tabu.subject, node), ("", 0.0))
                if uid != pod.uid and now < until:
                    trial = Objection(Rule.TRIAL, until, _evidence(tabu), brief=True)
                    refused.setdefault(node, trial)
                else:
                    trials.append((tabu.subject, node))
        return refused, trials

    def avoided(self, pod: Pod, offer: Offer, now: float) -> Objections:
        return {
            node: Objection(Rule.REJECTED, tabu.avoided_until, _evidence(tabu))
            for node, tabu in self._on_offer(pod, offer)
            if now < tabu.avoided_until
        }

    def begin_trials(self, uid: str, places: list[Place], now: float) -> None:
        self.end_trials(uid)
        self._trials_by_pod[uid] = places
        self._trials.update(dict.fromkeys(places, (uid, now + self._settings.trial)))

    def end_trials(self, uid: str, but_on: str = "") -> None:
        for place in self._trials_by_pod.pop(uid, ()):
            if place[1] == but_on:
                self._trials_by_pod.setdefault(uid, []).append(place)
            elif place in self._trials and self._trials[place][0] == uid:
                del self._trials[place]
                self._wakeups.lift(Rule.TRIAL)

    def _about(self, tabu: Tabu, node: str) -> Reference:
        if isinstance(tabu.subject, Workload):
            return self._state.top(tabu.subject)
        return self._state.nodes[node].reference

    def _tell_end(self, tabu: Tabu, node: str, why: str) -> None:
        message = f"Node {node} {why} and is open to {tabu.whom}."
        self._notices.tell(self._about(tabu, node), "TabuEnded", message, topic=node)


def _evidence(tabu: Tabu) -> str:
    return f"rejected {tabu.whom}: {tabu.cause}, repeats {tabu.repeats}"
