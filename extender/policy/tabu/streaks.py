"""Trouble in a row on one node, and when that is more than bad luck."""

from collections import defaultdict
from collections.abc import Collection
from itertools import takewhile
from typing import NamedTuple

from extender.model.objection import Cause
from extender.model.pod import Pod
from extender.model.resources import smallest
from extender.model.settings import TabuSettings
from extender.model.workload import Workload
from extender.policy.index import Index
from extender.policy.state import State
from extender.policy.tabu.baseline import Baseline, Elsewhere
from extender.policy.tabu.evidence import OWN_FAULTS, Stage, Strike

_LONGEST = 64
_BAD_LUCK = 1e-4
# Programs fail for their own reasons all day, so it takes far more to blame a node for that.
_BAD_LUCK_OF_EXITS = 1e-7
_WORTH_A_LOOK = 0.01


class Place(NamedTuple):
    node: str
    extended: tuple[str, ...]

    @staticmethod
    def of(pod: Pod) -> "Place":
        return Place(pod.node, pod.demand.extended)


class Streaks:
    def __init__(self, settings: TabuSettings, state: State) -> None:
        self._settings = settings
        self._state = state
        self.strikes = Index[Place, str, Strike]()
        """By the pod's UID, oldest first."""
        self._unredeemed = Index[tuple[Workload, Stage], str, Strike]()
        self._baselines = defaultdict[tuple[tuple[str, ...], Stage], Baseline](
            lambda: Baseline(settings.black_hole_window)
        )
        self._patience = 0.0
        """How long a pod must have been stuck to count, while starts are slow."""

    def note_start(self, took: float) -> None:
        """A node that only just started a pod in time does not show another to be worse."""
        stuck_after = self._settings.stuck_after
        self._patience = 3 * min(took, stuck_after) if took > stuck_after / 2 else 0.0

    def baseline(self, place: Place, stage: Stage) -> Baseline:
        return self._baselines[place.extended, stage]

    def add(self, strike: Strike) -> None:
        place, pod = Place.of(strike.pod), strike.pod
        self.strikes.put(place, pod.uid, strike)
        self._unredeemed.put((pod.workload, strike.stage), pod.uid, strike)
        if len(self.strikes[place]) > _LONGEST:
            self._drop(next(iter(self.strikes[place].values())))

    def _drop(self, strike: Strike) -> None:
        self.strikes.drop(Place.of(strike.pod), strike.pod.uid)
        self._unredeemed.drop((strike.pod.workload, strike.stage), strike.pod.uid)

    def clear(self, place: Place) -> None:
        for strike in list(self.strikes.of(place).values()):
            self._drop(strike)

    def interrupt(self, pod: Pod, stage: Stage, bound: float) -> None:
        """A pod has got through this stage."""
        strikes = [s for s in self.strikes.of(Place.of(pod)).values() if s.stage is stage]
        floor = smallest([strike.size for strike in strikes]) if strikes else {}
        if all(pod.demand.resources.get(name, 0) >= least for name, least in floor.items()):
            for strike in strikes:
                # One that came before a rejection may have taken the last of the room.
                if strike.cause is not Cause.REJECTED or bound >= strike.bound:
                    self._drop(strike)

    def redeem(self, pod: Pod, stage: Stage, bound: float) -> None:
        oldest_first = self._unredeemed.of((pod.workload, stage)).values()
        for strike in list(takewhile(lambda strike: strike.at <= bound, oldest_first)):
            if pod.node != strike.pod.node:
                strike.redeemed = True
                self._unredeemed.drop((pod.workload, stage), strike.pod.uid)

    def expire(self, place: Place, now: float) -> None:
        for strike in list(self.strikes.of(place).values()):
            pod = self._state.pods.get(strike.pod.uid)
            is_old = strike.at + self._settings.black_hole_window <= now
            if strike.is_ongoing(self._state, now):
                self.baseline(place, strike.stage).still_failing(place.node, now)
            elif is_old or (pod and pod.fault in OWN_FAULTS):
                self._drop(strike)

    def expire_baselines(self, now: float) -> None:
        for key, baseline in list(self._baselines.items()):
            baseline.expire(now)
            if not baseline:
                del self._baselines[key]

    def proof(self, place: Place, now: float) -> Collection[Strike]:
        """The strikes that make the node suspect, if any do."""
        strikes, quorum = self.strikes.of(place).values(), self._settings.black_hole_workloads
        if len(strikes) < quorum:
            return ()
        overdue = (
            s for s in strikes if s.cause is not Cause.STUCK or now >= s.bound + self._patience
        )
        by_witness = {strike.witness(self._state, now): strike for strike in overdue}
        proven = [strike for witness, strike in by_witness.items() if witness]
        if len(proven) >= quorum and all(
            not self._may_be_common(place, stage, proven)
            and self._elsewhere(place, stage, proven).rate ** len(proven) <= _BAD_LUCK
            for stage in {strike.stage for strike in proven}
        ):
            return proven

        exits = self._exits(place)
        if len(exits) < quorum or self._may_be_common(place, Stage.RUN, exits):
            return ()
        elsewhere = self._elsewhere(place, Stage.RUN, exits)
        only_here = elsewhere.bad < 0.5 and sum(strike.redeemed for strike in exits) >= quorum
        unlikely = elsewhere.chance_of(len(exits)) <= _BAD_LUCK_OF_EXITS
        return exits if elsewhere.fine_nodes and (only_here or unlikely) else ()

    def doubt(self, place: Place) -> Collection[Strike]:
        """Exits that prove nothing yet, since too few pods have been seen on other nodes."""
        exits = self._exits(place)
        if len(exits) < self._settings.black_hole_workloads:
            return ()
        unusual = self._elsewhere(place, Stage.RUN, exits).rate ** len(exits) <= _WORTH_A_LOOK
        return exits if unusual and not self.is_common(place, Stage.RUN, exits) else ()

    def is_common(self, place: Place, stage: Stage, strikes: Collection[Strike]) -> bool:
        """Whether other nodes clearly have it too, as in an outage."""
        elsewhere = self._elsewhere(place, stage, strikes)
        return elsewhere.failing_nodes > max(elsewhere.fine_nodes, self._coincidences(strikes) + 1)

    def _may_be_common(self, place: Place, stage: Stage, strikes: Collection[Strike]) -> bool:
        """It takes less to hold back an accusation than to withdraw one."""
        elsewhere = self._elsewhere(place, stage, strikes)
        doubtful = elsewhere.failing_nodes + elsewhere.slow_nodes
        return doubtful > max(elsewhere.fine_nodes, self._coincidences(strikes))

    def _coincidences(self, strikes: Collection[Strike]) -> int:
        """How many other nodes may be broken at the same time."""
        nodes = len(self._state.nodes)
        # Only a node rejects a pod or fails to run a container, so those may well coincide.
        if all(s.cause is not Cause.STUCK and not s.can_be_provoked for s in strikes):
            return (nodes - 1) // 2
        return 1 if nodes > 4 else 0

    def _exits(self, place: Place) -> Collection[Strike]:
        exits = (strike for strike in self.strikes.of(place).values() if strike.is_plain_exit)
        return {self._state.top(strike.pod.workload).key: strike for strike in exits}.values()

    def _elsewhere(self, place: Place, stage: Stage, strikes: Collection[Strike]) -> Elsewhere:
        since = min(strike.bound for strike in strikes)
        return self.baseline(place, stage).beside(place.node, since)
