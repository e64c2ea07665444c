"""The tabus that are in force, which the rules of this folder share."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping

from extender.model.candidates import Candidates
from extender.model.event import Event
from extender.model.memory import PodsLike, Subject, Tabu, TabuKey
from extender.model.metric import Gauge
from extender.model.objection import Cause
from extender.model.pod import Pod
from extender.model.settings import Settings
from extender.model.workload import Reference, Workload
from extender.policy.changes import NodeChanged, Started
from extender.policy.index import Deadlines, Index
from extender.policy.rule import Events, Rule, observes
from extender.policy.state import State

BANS = (Cause.REJECTED, Cause.BLACK_HOLE)
LOSSES = (Cause.PRESSURE, Cause.EVICTED, Cause.STUCK, Cause.CRASH_LOOP, Cause.FAILED)
_NAMED_IN_METRICS = 50
_ECHO = 60.0
"""How long after its end a tabu may still come back from a write that was under way."""


class Tabus(Rule):
    def __init__(self, settings: Settings, state: State) -> None:
        super().__init__(settings, state)
        self.by_key = Index[TabuKey, str, Tabu]()
        self.by_node = Index[str, TabuKey, Tabu]()
        self.unsaved: dict[str, None] = {}
        """Nodes whose annotation may no longer agree with this, oldest first."""
        self.ended: dict[tuple[str, TabuKey], float] = {}
        self._blamed = Index[str, TabuKey, Tabu]()
        """Only black holes and suspects, by node."""
        self._subjects = Index[Subject, tuple[str, Cause], None]()
        """So that a pod with no tabu, as most are, is known for one at a glance."""
        self._over_cap: dict[str, float] = {}
        self._last_started: dict[Workload, float] = {}
        self._ends = Deadlines[tuple[str, TabuKey]]()

    def put(self, node: str, tabu: Tabu) -> None:
        self.by_key.put(tabu.key, node, tabu)
        self.by_node.put(node, tabu.key, tabu)
        self._subjects.put(tabu.subject, (node, tabu.kind), None)
        if isinstance(tabu.subject, PodsLike):
            self._blamed.put(node, tabu.key, tabu)
            self._over_cap.pop(node, None)
        self._ends.add(tabu.avoided_until, (node, tabu.key))
        self.unsaved[node] = None

    def drop(self, node: str, key: TabuKey, now: float) -> None:
        self.by_key.drop(key, node)
        self.by_node.drop(node, key)
        self._blamed.drop(node, key)
        self._subjects.drop(key[1], (node, key[0]))
        self.unsaved[node] = None
        self.ended[node, key] = now
        self._ends.add(now + _ECHO, (node, key))
        if isinstance(key[1], Workload) and (Cause.REJECTED, key[1]) not in self.by_key:
            self._last_started.pop(key[1], None)

    def end(self, node: str, tabu: Tabu, why: str, now: float) -> Event:
        self.drop(node, tabu.key, now)
        return self.event(node, tabu, "TabuEnded", f"Node {node} {why} and is open to {tabu.whom}.")

    def of(self, pod: Pod, kinds: Collection[Cause]) -> list[Mapping[str, Tabu]]:
        """By node, the tabus that may be for this pod."""
        extended, by_key = pod.demand.extended, self.by_key
        whom = (self.state.workload_of(pod), PodsLike(extended), PodsLike(extended, pod.namespace))
        if self._subjects.keys().isdisjoint(whom):
            return []
        return [by_key[kind, one] for kind in kinds for one in whom if (kind, one) in by_key]

    def against(
        self, pod: Pod, candidates: Candidates, kinds: Collection[Cause]
    ) -> Iterator[tuple[str, Tabu]]:
        for tabus in self.of(pod, kinds):
            for node in candidates.among(tabus.keys()):
                if tabus[node].covers(pod):
                    yield node, tabus[node]

    def met_by(self, pod: Pod, kinds: Collection[Cause]) -> list[Tabu]:
        """Those for a bound pod on its own node."""
        if pod.node not in self.by_node:
            return []
        found = (tabus.get(pod.node) for tabus in self.of(pod, kinds))
        return [tabu for tabu in found if tabu and tabu.covers(pod)]

    def poisoned_nodes(self, pod: Pod) -> int:
        """How many nodes reject a workload that starts nowhere; 0 if too few to blame its spec."""
        workload = self.state.workload_of(pod)
        since = self._last_started.get(workload, 0.0)
        tabus = self.by_key.of((Cause.REJECTED, workload)).values()
        failing = sum(1 for tabu in tabus if tabu.repeats and tabu.at > since)
        if failing < self.settings.tabu.poison_nodes:
            return 0
        siblings = self.state.replicas(pod.workload)
        return 0 if any(p.has_run and p.workload == pod.workload for p in siblings) else failing

    def blamed(self, now: float) -> Iterator[tuple[str, Tabu]]:
        """The suspects, and the black holes that one more rejection would close again."""
        window = self.settings.tabu.black_hole_window
        for node, tabus in self._blamed.items():
            for tabu in tabus.values():
                closed = tabu.kind is Cause.BLACK_HOLE
                if now < (tabu.forbidden_until + window if closed else tabu.avoided_until):
                    yield node, tabu

    def suspects(self) -> list[tuple[str, Tabu]]:
        blamed = ((node, tabu) for node, tabus in self._blamed.items() for tabu in tabus.values())
        return [(node, tabu) for node, tabu in blamed if tabu.kind is Cause.SUSPECT]

    def may_blame(self, node: str, now: float) -> bool:
        return len({node, *(name for name, _ in self.blamed(now))}) <= self._cap()

    def over_cap(self, node: str, evidence: str, now: float) -> Events:
        """For a node that qualifies, but that `may_blame` turns down."""
        if node not in self._over_cap:
            message = (
                f"Node {node} is not avoided, because {self._cap()} nodes already are and "
                f"tabu.blackHolePercent allows no more. But it {evidence}."
            )
            subject = self.state.nodes[node].reference
            yield Event(subject, "NodeOverCap", message, warning=True, node=node, cause="over-cap")
        self._over_cap.setdefault(node, now + self.settings.tabu.black_hole_window)

    def _cap(self) -> int:
        return max(2, len(self.state.nodes) * self.settings.tabu.black_hole_percent // 100)

    def event(self, node: str, tabu: Tabu, reason: str, message: str) -> Event:
        subject: Reference
        if isinstance(tabu.subject, Workload):
            subject = self.state.top(tabu.subject)
            whom = str(subject)
        else:
            subject, whom = self.state.nodes[node].reference, tabu.whom
        warning = reason not in ("TabuEnded", "NodeAvoided")
        return Event(subject, reason, message, warning, node, node, whom, tabu.cause)

    def consequence(self, pod: Pod, done: str) -> str:
        """A sentence on what a new tabu does to its node, if it does anything."""
        if self.settings.dry_run:
            return f"But for dryRun, it would be {done}."
        if self.settings.serves(pod.scheduler):
            return f"It is {done}."
        return (
            f"The pod's scheduler, {pod.scheduler}, does not ask the extender, so this affects "
            f"only pods that go to {' or '.join(self.settings.daemons.schedulers)}."
        )

    @observes(Started)
    def _note_start(self, change: Started, now: float) -> None:
        workload = self.state.workload_of(change.pod)
        if (Cause.REJECTED, workload) in self.by_key:
            self._last_started[workload] = now

    @observes(NodeChanged)
    def _forget_node(self, change: NodeChanged, now: float) -> None:
        if change.new is None:
            for key in list(self.by_node.of(change.name)):
                self.drop(change.name, key, now)
            self.unsaved.pop(change.name, None)
            self._over_cap.pop(change.name, None)

    def tick(self, now: float) -> Events:
        self._over_cap = {node: until for node, until in self._over_cap.items() if now < until}
        for node, key in self._ends.due(now):
            if self.ended.get((node, key), now) + _ECHO <= now:
                del self.ended[node, key]
            tabu = self.by_node.of(node).get(key)
            # A suspect's rule sees to its end.
            if tabu and tabu.avoided_until <= now and tabu.kind is not Cause.SUSPECT:
                yield self.end(node, tabu, "has had no more trouble", now)

    def metrics(self, now: float) -> Iterator[Gauge]:
        counts = Counter(dict.fromkeys((Cause.REJECTED, *LOSSES), 0))
        for (kind, _), nodes in self.by_key.items():
            counts[kind] += len(nodes)
        yield Gauge("tabus", "Tabus in force, by cause.", counts, ("cause",))
        states = {(node, tabu.kind.value) for node, tabu in self.blamed(now)}
        states.update((node, "over-cap") for node in self._over_cap)
        nodes_in = Counter(state for _, state in states)
        yield Gauge("black_hole_nodes", "Nodes closed as black holes.", nodes_in["black-hole"])
        yield Gauge("suspect_nodes", "Nodes avoided as suspects.", nodes_in["suspect"])
        yield Gauge("nodes_over_cap", "Nodes that qualify beyond the cap.", nodes_in["over-cap"])
        named = dict.fromkeys(sorted(states)[:_NAMED_IN_METRICS], 1)
        yield Gauge("troubled_node", "1 for each such node, up to 50.", named, ("node", "state"))


class TabuRule(Rule):
    def __init__(self, tabus: Tabus) -> None:
        super().__init__(tabus.settings, tabus.state)
        self.tabus = tabus
