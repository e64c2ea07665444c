"""A node on which one unrelated workload after another has trouble is avoided by pods like those.

`evidence.py` weighs each pod's trouble, and `streaks.py` decides when there is enough. This is what
follows: the suspicion, its backoff, and its end.
"""

from collections import Counter
from collections.abc import Collection, Iterator

from msgspec.structs import replace

from extender.model.candidates import Candidates
from extender.model.event import Event
from extender.model.memory import PodsLike, Tabu
from extender.model.objection import Cause, Objection, Objections, Weight
from extender.model.pod import NOT_STARTED, Pod
from extender.model.reports import some
from extender.model.resources import smallest
from extender.policy import changes
from extender.policy.rule import Events, observes
from extender.policy.tabu.baseline import Outcome
from extender.policy.tabu.evidence import OWN_FAULTS, Stage, Strike, was_pinned
from extender.policy.tabu.store import TabuRule, Tabus
from extender.policy.tabu.streaks import Place, Streaks

_KINDS = (Cause.SUSPECT,)


class Suspects(TabuRule):
    avoids = True

    def __init__(self, tabus: Tabus) -> None:
        super().__init__(tabus)
        self._streaks = Streaks(self.settings.tabu, self.state)
        self._bound: dict[str, float] = {}
        """When we saw each pod bound, until its fate is known. Its own time has no fractions."""
        self._suspected: set[Place] = set()
        self._lapsed: dict[Place, Tabu] = {}
        """Suspects that are being tried again."""
        self._probes: dict[Place, Pod] = {}
        self._doubts: dict[Place, float] = {}
        self._next_look = 0.0

    def assess(self, pod: Pod, candidates: Candidates, now: float) -> Objections:
        found: Objections = {}
        extended = pod.demand.extended
        if pod.one_shot and self._doubts:
            doubts = {
                p.node: t for p, t in self._doubts.items() if p.extended == extended and now < t
            }
            for node in candidates.among(doubts.keys()):
                evidence = "unrelated pods failed there in a row, so other nodes are tried"
                found[node] = Objection(Cause.FAILED, Weight.SOFT, doubts[node], evidence)
        for place, probe in self._probes.items():
            is_like = place.extended == extended and self._lapsed[place].covers(pod)
            until = probe.bound_at + self.settings.tabu.stuck_after + 1
            if is_like and now < until and candidates.among({place.node}):
                evidence = f"it was suspect, and pod {probe} is trying it"
                # A replica is replaced at no cost, and must not be stacked for a trial's sake.
                weight = Weight.FIRM if pod.one_shot else Weight.SOFT
                found[place.node] = Objection(Cause.SUSPECT, weight, until, evidence)
        for node, tabu in self.tabus.against(pod, candidates, _KINDS):
            if now < tabu.avoided_until:
                found[node] = Objection(Cause.SUSPECT, Weight.FIRM, tabu.avoided_until, tabu.story)
        return found

    @observes(changes.Bound)
    def _note_binding(self, change: changes.Bound, now: float) -> None:
        pod, place = change.pod, Place.of(change.pod)
        if not pod.daemon:
            self._bound[pod.uid] = now
            if place in self._lapsed and self._lapsed[place].covers(pod) and not pod.host_network:
                self._probes[place] = pod

    @observes(changes.Left)
    def _forget_pod(self, change: changes.Left, now: float) -> None:
        pod, place = change.pod, Place.of(change.pod)
        self._bound.pop(pod.uid, None)
        if place in self._probes and self._probes[place].uid == pod.uid:
            del self._probes[place]

    @observes(changes.Slow)
    def _note_slow_start(self, change: changes.Slow, now: float) -> None:
        place = Place.of(change.pod)
        if change.pod.fault not in OWN_FAULTS and not self._was_overtaken(change.pod):
            self._streaks.baseline(place, Stage.START).add(place.node, Outcome.SLOW, now)

    @observes(changes.Started, changes.DidWell)
    def _note_success(self, change: changes.PodChange, now: float) -> Events:
        pod, place = change.pod, Place.of(change.pod)
        stage = Stage.START if isinstance(change, changes.Started) else Stage.RUN
        bound = self._bound.get(pod.uid, pod.bound_at)
        self._streaks.redeem(pod, stage, bound)
        if stage is Stage.RUN:
            self._bound.pop(pod.uid, None)
        else:
            self._streaks.note_start(took=now - bound)
        if pod.host_network:
            return  # It would start on a node whose CNI is broken.
        self._streaks.baseline(place, stage).add(place.node, Outcome.GOOD, now)
        self._streaks.interrupt(pod, stage, bound)
        if stage is Stage.RUN:
            self._doubts.pop(place, None)
        lapsed = self._lapsed.get(place)
        if lapsed and lapsed.covers(pod) and Stage.of(lapsed.cause) is stage:
            self._acquit(place)
        for tabu in self.tabus.met_by(pod, _KINDS):
            if Stage.of(tabu.cause) is stage and (bound >= tabu.since or tabu.cause == NOT_STARTED):
                self._acquit(place)
                yield self.tabus.end(pod.node, tabu, "runs such pods again", now)

    @observes(changes.Rejected, changes.Troubled, changes.Lost)
    def _note_trouble(self, change: changes.PodChange, now: float) -> Events:
        pod, place = change.pod, Place.of(change.pod)
        cause: Cause = getattr(change, "cause", Cause.REJECTED)
        if (
            cause in (Cause.PRESSURE, Cause.EVICTED)
            or pod.fault in OWN_FAULTS
            or pod.uid in self._streaks.strikes.of(place)
            or pod.node not in self.state.nodes
            # One that ran well there for a while, and that a reboot may have restarted.
            or (cause is Cause.CRASH_LOOP and pod.uid not in self._bound)
            or was_pinned(pod, self.state)
        ):
            return
        strike = Strike(pod, cause, now, self._bound.get(pod.uid, pod.bound_at))
        self._streaks.baseline(place, strike.stage).add(place.node, Outcome.BAD, now)
        if (cause is Cause.STUCK and self._was_overtaken(pod)) or self.tabus.poisoned_nodes(pod):
            return
        self._streaks.add(strike)
        yield from self._judge(place, now)

    def _was_overtaken(self, pod: Pod) -> bool:
        """Whether the node has started another pod since this one came."""
        place = Place.of(pod)
        if pod.uid in self._bound:
            last = self._streaks.baseline(place, Stage.START).last_good(pod.node)
            return last > self._bound[pod.uid]
        return any(
            other.started and other.bound_at >= pod.bound_at and Place.of(other) == place
            for other in self.state.residents.of(pod.node).values()
            if not (other.host_network or other.daemon)
        )

    def _judge(self, place: Place, now: float) -> Events:
        if self._suspicion(place):
            return
        if place in self._suspected:
            self._acquit(place)  # A user has run `forget`, so the old evidence must go too.
        lapsed = self._lapsed.get(place)
        if lapsed and (strikes := self._relapse(place, lapsed, now)):
            yield from self._suspect(place, strikes, lapsed, now)
        elif proof := self._streaks.proof(place, now):
            yield from self._suspect(place, proof, None, now)
        elif exits := self._streaks.doubt(place):
            latest = max(strike.at for strike in exits)
            self._doubts[place] = latest + self.settings.tabu.backoff(len(exits))
        else:
            self._doubts.pop(place, None)

    def _relapse(self, place: Place, lapsed: Tabu, now: float) -> list[Strike]:
        """A node that is tried again needs no new quorum."""
        strikes = [
            strike
            for strike in self._streaks.strikes.of(place).values()
            if lapsed.covers(strike.pod)
            and (
                strike.witness(self.state, now)
                or (strike.is_plain_exit and strike.trouble == lapsed.cause)
            )
        ]
        is_common = strikes and self._streaks.is_common(place, strikes[0].stage, strikes)
        return [] if is_common else strikes

    def _suspect(
        self, place: Place, strikes: Collection[Strike], lapsed: Tabu | None, now: float
    ) -> Events:
        node, last = place.node, max(strikes, key=lambda strike: strike.at)
        [(trouble, _)] = Counter(strike.trouble for strike in strikes).most_common(1)
        whose = some(f"{self.state.top(s.pod.workload)} ({s.trouble})" for s in strikes)
        evidence = f"failed pods of {whose}{' again' if lapsed else ' in a row'}"
        if not self.tabus.may_blame(node, now):
            yield from self.tabus.over_cap(node, evidence, now)
            return
        one_tenant = all(
            strike.can_be_provoked and strike.pod.namespace == last.pod.namespace
            for strike in strikes
        )
        repeats = lapsed.repeats + 1 if lapsed else 1
        like = PodsLike(place.extended, last.pod.namespace if one_tenant else "")
        tabu = Tabu(
            Cause.SUSPECT,
            lapsed.subject if lapsed else like,
            trouble,
            repeats,
            at=now,
            forbidden_until=now,
            avoided_until=now + self.settings.tabu.node_backoff(repeats),
            floor=lapsed.floor if lapsed else smallest([strike.size for strike in strikes]),
            since=lapsed.since if lapsed else now,
            evidence=evidence,
        )
        self._stop_trying(place)
        self._suspected.add(place)
        self.tabus.put(node, tabu)
        done = self.tabus.consequence(last.pod, f"avoided by {tabu.whom} until one does well there")
        yield self.tabus.event(node, tabu, "NodeSuspect", f"Node {node} {evidence}. {done}")

    def _suspicion(self, place: Place) -> Tabu | None:
        for tabu in self.tabus.by_node.of(place.node).values():
            if tabu.kind is Cause.SUSPECT and _place(place.node, tabu) == place:
                return tabu
        return None

    def _acquit(self, place: Place) -> None:
        self._streaks.clear(place)
        self._stop_trying(place)
        self._suspected.discard(place)

    def _stop_trying(self, place: Place) -> None:
        for known in (self._lapsed, self._probes, self._doubts):
            known.pop(place, None)

    @observes(changes.NodeChanged)
    def _forget_node(self, change: changes.NodeChanged, now: float) -> None:
        for place in [*self._streaks.strikes, *self._lapsed] if change.new is None else ():
            if place.node == change.name:
                self._acquit(place)

    def tick(self, now: float) -> Iterator[Event | None]:
        if now < self._next_look or not self.state.fresh:
            return
        self._next_look = now + 0.5
        self._streaks.expire_baselines(now)
        window = self.settings.tabu.black_hole_window + self.settings.tabu.stuck_after
        for place, tabu in list(self._lapsed.items()):
            if tabu.avoided_until + window <= now and place not in self._probes:
                del self._lapsed[place]
        self._doubts = {place: until for place, until in self._doubts.items() if now < until}
        for node, tabu in self.tabus.suspects():
            yield from self._review(_place(node, tabu), tabu, now)
        for place in {*self._streaks.strikes, *self._suspected}:
            self._streaks.expire(place, now)
            yield from self._judge(place, now)
            yield None

    def _review(self, place: Place, tabu: Tabu, now: float) -> list[Event]:
        if self._suspicion(place) is not tabu:
            return []
        self._suspected.add(place)
        strikes, stage = self._streaks.strikes.of(place).values(), Stage.of(tabu.cause)
        if strikes and self._streaks.is_common(place, stage, strikes):
            self._suspected.remove(place)
            return [self.tabus.end(place.node, tabu, "does no worse than other nodes", now)]
        left, longest = tabu.avoided_until - now, self.settings.tabu.longest_ban
        if any(s.is_ongoing(self.state, now) and s.witness(self.state, now) for s in strikes):
            if left < longest / 2:
                self.tabus.put(place.node, replace(tabu, at=now, avoided_until=now + longest))
        elif left > (backoff := self.settings.tabu.node_backoff(tabu.repeats)) + 1:
            self.tabus.put(place.node, replace(tabu, at=now, avoided_until=now + backoff))
        elif left <= 0:
            self._acquit(place)
            self._lapsed[place] = tabu
            return [self.tabus.end(place.node, tabu, "has been avoided for its backoff", now)]
        return []


def _place(node: str, tabu: Tabu) -> Place:
    assert isinstance(tabu.subject, PodsLike)
    return Place(node, tabu.subject.extended)
