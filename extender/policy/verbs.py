"""The answers to filter, prioritize and preempt."""

import math
from collections.abc import Collection, Mapping, Sequence

from msgspec import Struct

from extender.model.nodelists import NodeList
from extender.model.pod import Pod
from extender.model.resources import Resources, total
from extender.model.workload import Reference
from extender.policy.bans import Place
from extender.policy.objection import Objection, Objections, Rule
from extender.policy.offer import Offer
from extender.policy.parts import Parts
from extender.policy.sweeps import Sweeps

BEST, OWING, SECOND_WORST, WORST = 10, 9, 8, 0

_MAX_EARLY = 1024


class _Verdict(Struct, gc=False):
    refused: Objections
    owing: Collection[str] = ()
    """The owing nodes that the pod may take room on."""
    trials: Sequence[Place] = ()
    stuck: bool = False
    """No node is left."""


class Verbs:
    def __init__(self, parts: Parts) -> None:
        self._parts = parts
        self._state = parts.state
        self._early: dict[str, _Verdict] = {}
        """Verdicts on pods that the watch has yet to show. They take effect when it does."""
        self._sweeps = Sweeps()

    def filter(self, pod: Pod, offer: Offer, now: float) -> Objections:
        """The refused nodes. Only a pod that the watch shows as unbound changes any state."""
        if not self._state.is_unbound(pod.uid):
            verdict = self._preview(pod, offer, now)
            if self._state.is_ahead(pod):
                self._early[pod.uid] = verdict
                if len(self._early) > _MAX_EARLY:
                    del self._early[next(iter(self._early))]
            return verdict.refused

        self._parts.flights.expire(now)
        self._parts.flights.land(pod.uid)
        self._parts.wakeups.forget(pod.uid)
        if self._state.fresh:
            self._parts.holds.infer_untainted(pod, offer, now)
        verdict = self._judge(pod, offer, now)
        self._commit(pod, verdict, now)
        return verdict.refused

    def awaits_departure(self, pod: Pod, offer: Offer, now: float) -> bool:
        """Whether this is a retry for freed room, which the watch has yet to show as freed."""
        return (
            bool(pod.unschedulable)
            and not pod.daemon
            and self._state.is_unbound(pod.uid)
            and self._parts.holds.is_offered_unseen_room(pod, offer, now)
        )

    def refused(self, pod: Pod, offer: Offer, now: float) -> Objections:
        """What `filter` would answer, with no effect."""
        return self._preview(pod, offer, now).refused

    def catch_up(self, pod: Pod, now: float) -> None:
        if verdict := self._early.pop(pod.uid, None):
            self._commit(pod, verdict, now)
            if verdict.stuck:
                self._parts.wakeups.wake(pod.uid)  # The refusal may have ended in the meantime.

    def forget(self, uid: str) -> None:
        """The pod needs a node no longer."""
        self._parts.flights.land(uid)
        self._parts.wakeups.forget(uid)
        self._sweeps.forget(uid)

    def _preview(
        self, pod: Pod, offer: Offer, now: float, freed: Mapping[str, Resources] | None = None
    ) -> _Verdict:
        self._parts.flights.expire(now)
        with self._parts.flights.without(pod.uid):
            return self._judge(pod, offer, now, freed)

    def _judge(
        self, pod: Pod, offer: Offer, now: float, freed: Mapping[str, Resources] | None = None
    ) -> _Verdict:
        parts = self._parts
        owing = parts.holds.owing(offer, now)
        if pod.daemon:
            return _Verdict({}, () if parts.holds.is_owed(pod, owing) else list(owing))

        # Where rules overlap, the one that is likely to last longest has the last word.
        refused = parts.holds.judge(pod, owing, now, freed) if owing else {}
        if pacing := parts.pacing.judge(pod, now):
            refused = dict.fromkeys(offer.names, pacing)
        banned, trials = parts.bans.judge(pod, offer, now)
        refused |= banned
        for carrier, lists in self._state.node_lists(pod):
            refused |= _listed(Rule.FORBID_NODES, carrier, lists.forbid, offer, now)

        if not refused:
            return _Verdict(refused, list(owing), trials)
        return _Verdict(
            refused,
            [node for node in owing if node not in refused],
            [place for place in trials if place[1] not in refused],
            stuck=offer.is_covered_by(refused.keys()),
        )

    def _commit(self, pod: Pod, verdict: _Verdict, now: float) -> None:
        parts = self._parts
        if verdict.stuck:
            awaited = self._sweeps.refuse(pod.uid, verdict.refused, len(self._state.nodes), now)
            parts.wakeups.refused(pod.uid, awaited or verdict.refused)
            if awaited is None:
                parts.wakeups.wake(pod.uid)
            return
        parts.flights.depart(pod, verdict.owing, now)
        parts.pacing.attempt(pod, now)
        if verdict.trials:
            parts.bans.begin_trials(pod.uid, list(verdict.trials), now)

    def avoided(self, pod: Pod, offer: Offer, now: float) -> Objections:
        """Nodes to use only if nothing else fits."""
        if pod.daemon:
            return {}
        avoided = self._parts.avoidance.after_pressure(pod, offer, now)
        avoided |= self._parts.bans.avoided(pod, offer, now)
        for carrier, lists in self._state.node_lists(pod):
            avoided |= _listed(Rule.AVOID_NODES, carrier, lists.avoid, offer, now)
        return avoided

    def awaits_siblings(self, pod: Pod) -> bool:
        """Whether the scores depend on where other replicas have just been placed."""
        parts = self._parts
        return pod.workload in parts.avoidance.evicted and parts.flights.siblings(pod) > 0

    def prioritize(self, pod: Pod, offer: Offer, now: float) -> dict[str, int]:
        """A score for each node, or none at all when there is nothing to prefer."""
        parts = self._parts
        if pod.daemon:
            return dict.fromkeys(offer.among({pod.target}), BEST) if pod.target else {}
        owing = parts.holds.owing(offer, now)
        avoided = self.avoided(pod, offer, now)
        evicted = parts.avoidance.after_eviction(pod, offer, now).keys()
        if not (owing or avoided or evicted):
            return {}

        scores = dict.fromkeys(offer.names, BEST)
        scores |= dict.fromkeys(owing, OWING)
        if evicted:
            unseen = parts.flights.siblings(pod)
            crowded = parts.avoidance.crowded(pod, offer, evicted, unseen)
            # These tie, so that the scheduler's own spreading decides between them. They must
            # still beat a node that is avoided outright.
            scores |= dict.fromkeys(crowded | evicted, SECOND_WORST if avoided else WORST)
        scores |= dict.fromkeys(avoided, WORST)
        return scores

    def preempt(self, pod: Pod, candidates: Mapping[str, Sequence[str]], now: float) -> list[str]:
        """The nodes on which preempting the given victims, by UID, would let the pod run."""
        wakeups = self._parts.wakeups
        real = self._state.is_unbound(pod.uid)
        brief = wakeups.take_brief(pod.uid) if real else {}
        if any(now < objection.until for objection in brief.values()):
            return []  # A node that fits is about to open, and `filter` has set the alarm.

        pods = self._state.pods
        victims = {
            node: [pods[uid] for uid in uids if uid in pods] for node, uids in candidates.items()
        }
        freed = {
            # A terminating daemon pod's room is already counted as its successor's.
            node: total(v.demand.resources for v in gone if not (v.daemon and v.deleting))
            for node, gone in victims.items()
        }
        refused = self._preview(pod, Offer(lambda: list(candidates)), now, freed).refused
        for node, gone in victims.items():
            if node not in refused and any(self._is_spared(victim, pod) for victim in gone):
                refused[node] = Objection(Rule.HOLD, math.inf, "a daemon pod ranks as high")
        kept = [node for node in candidates if node not in refused]
        if real and refused and not kept:
            wakeups.refused(pod.uid, refused)
            wakeups.take_brief(pod.uid)
        return kept

    def _is_spared(self, victim: Pod, preemptor: Pod) -> bool:
        """Even when stale: else each relist would undo the evictions made for these pods."""
        daemonset = self._state.daemonsets.get(victim.workload.uid)
        return (
            daemonset is not None
            and self._parts.debts.is_held_for(daemonset)
            and not (victim.polite or victim.deleting)
            and self._parts.settings.daemons.rank(victim.priority) >= preemptor.priority
        )


def _listed(
    rule: Rule, carrier: Reference, nodes: NodeList, offer: Offer, now: float
) -> Objections:
    source = f"annotation on {carrier}"
    return {
        node: Objection(rule, entry.until, f"{source}: {entry.reason}" if entry.reason else source)
        for node in offer.among(nodes.keys())
        if now < (entry := nodes[node]).until
    }
