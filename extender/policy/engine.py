"""The one door to the policy."""

from collections import defaultdict, deque
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence

from extender.model.candidates import Candidates, EveryNode
from extender.model.daemonset import DaemonSet
from extender.model.event import Event
from extender.model.evictions import Eviction, Plan
from extender.model.memory import Tabu
from extender.model.metric import Gauge
from extender.model.node import Node
from extender.model.nodelists import NodeLists
from extender.model.objection import Objections
from extender.model.pod import Pod
from extender.model.reports import Explanation
from extender.model.settings import Settings
from extender.model.workload import Owner, Reference, Workload
from extender.policy import changes
from extender.policy.diagnosis.daemons import Diagnosis
from extender.policy.diagnosis.dryrun import DryRun
from extender.policy.diagnosis.forecast import Forecast
from extender.policy.diagnosis.loops import Loops
from extender.policy.diagnosis.pods import explain
from extender.policy.eviction.gate import Gate
from extender.policy.eviction.ledger import Ledger
from extender.policy.room.assumed import AssumedPods
from extender.policy.room.expected import ExpectedPods
from extender.policy.room.holds import Holds
from extender.policy.room.sizes import Sizes
from extender.policy.room.spared import SparedDaemons
from extender.policy.rule import Observer, Rule
from extender.policy.scheduling.verbs import Verbs
from extender.policy.scheduling.wakeups import Wakeups
from extender.policy.state import Record, State
from extender.policy.tabu.annotations import AvoidNodes, ForbidNodes, Misspellings
from extender.policy.tabu.avoidance import Avoidance
from extender.policy.tabu.bans import Bans
from extender.policy.tabu.blackholes import BlackHoles
from extender.policy.tabu.memory import Memory
from extender.policy.tabu.pacing import Pacing
from extender.policy.tabu.store import Tabus
from extender.policy.tabu.suspects import Suspects
from extender.policy.tabu.trials import Trials

__all__ = ["Diagnosis", "Engine", "Gate", "Record"]

_MAX_EVENTS = 10_000


class Engine:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self._state = state = State()
        self._histories = changes.PodHistories(settings.tabu.stuck_after, state)
        self._events = deque[Event](maxlen=_MAX_EVENTS)

        # What the rules of one folder share.
        self._tabus = tabus = Tabus(settings, state)
        self._memory = Memory(tabus)
        sizes = Sizes(settings, state)
        self._expected = expected = ExpectedPods(sizes)
        self._ledger = Ledger(settings, state)
        self._assumed = AssumedPods(settings, state)
        self._holds = Holds(expected, self._assumed)

        # The rules, in the order in which they observe. Where two object to a node with the same
        # weight, the earlier one has its say: its objection is likely to last longer.
        self._tabu_rules: list[Rule] = [
            ForbidNodes(settings, state),
            AvoidNodes(settings, state),
            Misspellings(settings, state),
            Bans(tabus),
            Trials(tabus),
            Pacing(tabus),
            BlackHoles(tabus),
            Avoidance(tabus),
            Suspects(tabus),
        ]
        rules = [*self._tabu_rules, SparedDaemons(settings, state), self._holds]

        self._wakeups = Wakeups(settings, state)
        self._verbs = Verbs(rules, self._wakeups, self._assumed)
        shared = (tabus, self._memory, self._ledger, sizes, expected, self._assumed, self._wakeups)
        self._rules = [DryRun(self._verbs), *shared, *rules, Loops(settings, state)]
        self._observers = defaultdict[type[changes.Change], list[Observer]](list)
        for rule in self._rules:
            for kind, observer in rule.observers():
                self._observers[kind].append(observer)

    # What the watches tell it.

    def apply(self, record: Record, now: float, listed: bool = False) -> None:
        """An object was added or changed. `listed` is for those of the first list."""
        state = self._state
        old = state.by_kind[record.kind].get(record.key)
        found: Iterable[changes.Change] = ()
        if isinstance(record, Pod):
            if old:
                record = record.following(old)
            if old and record.node and not old.node:
                self._observe([changes.Bound(record)], now)
            found = self._histories.follow(old, record, now)
        elif isinstance(record, Node):
            if old and old.uid != record.uid:
                self.remove(record.kind, record.key, now)
                old = None
            found = changes.of_node(old, record, listed)
        elif isinstance(record, DaemonSet):
            found = [changes.DaemonSetChanged(old, record)]
        elif isinstance(record, Owner):
            found = [changes.OwnerChanged(old, record)]
        state.put(record)
        self._observe(found, now)

    def remove(self, kind: str, key: str, now: float) -> None:
        old = self._state.by_kind[kind].get(key)
        self._state.drop(kind, key)
        if isinstance(old, Pod):
            self._observe(self._histories.follow(old, None, now), now)
        elif isinstance(old, Node):
            self._observe([changes.NodeChanged(key, old, None)], now)
        elif isinstance(old, DaemonSet):
            self._observe([changes.DaemonSetChanged(old, None)], now)
        elif isinstance(old, Owner):
            self._observe([changes.OwnerChanged(old, None)], now)

    def set_view(self, fresh: bool, pod_version: int) -> None:
        self._state.fresh, self._state.pod_version = fresh, pod_version

    def set_sampled(self, nodes: Collection[str]) -> None:
        """Only on these nodes have all pods been read."""
        self._state.sampled = nodes

    def tick(self, now: float) -> None:
        """To be called ten times a second."""
        deque(self.tick_in_steps(now), maxlen=0)

    def tick_in_steps(self, now: float) -> Iterator[None]:
        """Anything else may be called between the steps."""
        for change in self._histories.due(now):
            self._observe([change], now)
            yield
        for rule in self._rules:
            for event in rule.tick(now):
                if event:
                    self._events.append(event)
                yield
        yield from self._wakeups.review(self._verbs.refused, now)

    def _observe(self, found: Iterable[changes.Change], now: float) -> None:
        for change in found:
            for observer in self._observers.get(type(change), ()):
                if events := observer(change, now):
                    self._events.extend(events)

    # What the scheduler and the webhook ask.

    def filter(self, pod: Pod, candidates: Candidates, now: float) -> Objections:
        """The refused nodes. Only a pod that is really being scheduled reserves anything."""
        state = self._state
        if self.settings.dry_run:
            return {}
        if not state.needs_node(pod):
            return self._verbs.refused(pod, candidates, now)
        if state.tainted and state.daemonsets and state.fresh:
            self._observe(changes.of_candidates(state, pod, candidates), now)
        return self._verbs.filter(pod, candidates, now)

    def prioritize(self, pod: Pod, candidates: Candidates, now: float) -> dict[str, int]:
        """A score for each node, or none at all when there is nothing to prefer."""
        return {} if self.settings.dry_run else self._verbs.prioritize(pod, candidates, now)

    def preempt(self, pod: Pod, victims: Mapping[str, Sequence[str]], now: float) -> list[str]:
        """The nodes on which preempting the given pods, by UID, would let this one run."""
        return list(victims) if self.settings.dry_run else self._verbs.preempt(pod, victims, now)

    def bears_on(self, pod: Pod, now: float) -> bool:
        """Whether a tabu, a suspect node or an annotation does."""
        nodes = EveryNode(self._state.nodes)
        return not pod.daemon and any(rule.assess(pod, nodes, now) for rule in self._tabu_rules)

    # Whether an answer would be better for a moment's wait for the watches.

    def is_behind(self, pod: Pod) -> bool:
        """One ordered watch carries both a failure and the replacement that it causes. So once
        the watch has shown the replacement, it has shown the failure."""
        state = self._state
        return state.lacks_owner(pod.workload) if pod.uid in state.pods else state.is_ahead(pod)

    def expects_news(self, pod: Pod) -> bool:
        """For a pod being created: its owner seems to have all its pods, so one must have gone."""
        state = self._state
        owner = state.owner(pod.workload)
        if owner is None or owner.kind == "Job" or state.lacks_owner(pod.workload):
            return state.lacks_owner(pod.workload)
        if len(state.members.of(owner.key)) < owner.desired:
            return False
        return sum(1 for _ in state.replicas(pod.workload)) >= owner.desired

    def awaits_departure(self, pod: Pod, candidates: Candidates, now: float) -> bool:
        return self._holds.is_offered_unseen_room(pod, candidates, now)

    def awaits_bindings(self, pod: Pod, candidates: Candidates, now: float) -> bool:
        return self._verbs.awaits_bindings(pod, candidates, now)

    def awaits_siblings(self, pod: Pod, candidates: Candidates, now: float) -> bool:
        return self._verbs.awaits_siblings(pod, candidates, now)

    # What the controller is to do.

    def take_events(self) -> Iterator[Event]:
        while self._events:
            yield self._events.popleft()

    def tell(self, event: Event) -> None:
        self._events.append(event)

    def take_wakeup(self, even_if_early: bool = False) -> bool:
        """Whether to have the scheduler retry the pods that were refused."""
        return self._wakeups.take(even_if_early)

    def unsaved_memory(self) -> Iterator[tuple[Node, str | None] | None]:
        """Nodes and the annotation that each should have. None for one that needs no write."""
        return map(self._memory.unsaved, list(self._tabus.unsaved))

    def waiting_daemon_pods(self) -> list[Pod]:
        """Those in `evictFor`. Where evictions have begun they must be finished, so those lead."""
        waiting, begun = self._state.pending_daemons, self._ledger.by_node
        nodes = sorted(waiting, key=lambda node: node not in begun)
        chosen = self.settings.daemons.evicts_for
        return [pod for node in nodes for pod in waiting[node].values() if chosen(pod.namespace)]

    def gate(self, now: float) -> Gate:
        """For one round of evictions, on what the watches show."""
        return Gate(self._ledger, self._expected, now)

    def gate_again(self, plan: Plan, fresh_reads: Iterable[Record], now: float) -> Gate:
        """The same gate for one plan, on what the API server has just said."""
        return Gate(self._ledger, self._expected, now, plan, fresh_reads)

    def evictions(self, now: float) -> dict[str, list[Eviction]]:
        """For each node that has any on record, those that are still needed."""
        ledger, nodes = self._ledger, self._state.nodes
        return {node: ledger.needed(node, now) for node in ledger.by_node if node in nodes}

    # What commands, pages and metrics read.

    @property
    def fresh(self) -> bool:
        return self._state.fresh

    @property
    def nodes(self) -> Mapping[str, Node]:
        return self._state.nodes

    @property
    def daemonsets(self) -> Mapping[str, DaemonSet]:
        return self._state.daemonsets

    def keys(self, kind: str) -> Collection[str]:
        return self._state.by_kind[kind]

    def replicas(self, workload: Reference) -> list[Pod]:
        return list(self._state.replicas(workload))

    def waiting_pod(self, namespace: str, name: str) -> Pod | None:
        return next(iter(self._state.named.of(f"{namespace}/{name}").values()), None)

    def top(self, workload: Workload) -> Workload:
        return self._state.top(workload)

    def node_lists(self, pod: Pod) -> list[tuple[Reference, NodeLists]]:
        return self._state.node_lists(pod)

    def tabus_on(self, node: str) -> list[Tabu]:
        return list(self._tabus.by_node.of(node).values())

    def explain(self, pod: Pod, now: float) -> Explanation:
        return explain(self._verbs, pod, now)

    def diagnosis(self, now: float) -> Diagnosis:
        """One look at the DaemonSets; ask again after the cluster has changed."""
        return Diagnosis(self.gate(now), self._verbs, now)

    def forecast(self, now: float) -> Forecast:
        """For DaemonSets that are not applied yet."""
        return Forecast(self.diagnosis(now))

    def metrics(self, now: float) -> Iterator[Gauge]:
        for rule in self._rules:
            yield from rule.metrics(now)
