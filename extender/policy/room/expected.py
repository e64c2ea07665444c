"""Which daemon pods a node is about to get, how large they will be, and until when."""

import math
from collections.abc import Iterator
from enum import StrEnum
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from extender.model.daemonset import DaemonSet
from extender.model.evictions import read_evictions
from extender.model.names import DEFAULT_SCHEDULER
from extender.model.node import Node
from extender.model.pod import Pod
from extender.model.resources import Demand, extended_in, largest
from extender.policy.changes import Bound, Left, NodeChanged, Untainted
from extender.policy.index import Deadlines, Index
from extender.policy.room.fit import countable, is_blocked_otherwise
from extender.policy.room.sizes import Sizes
from extender.policy.rule import Rule, observes

_WATCH_LAG = 5.0
"""How far the scheduler's watches and ours are taken to be apart, at most."""


class Why(StrEnum):
    ELIGIBLE = "the node has just become eligible"
    LEAVING = "its pod there is terminating"
    VACATED = "its pod there has just gone"
    PENDING = "its pod is waiting"
    MAKING_ROOM = "pods are being evicted for its pod"
    WITHDRAWN = "its waiting pod is being replaced"
    BOUND = "another scheduler has just bound its pod"


class _Sign(NamedTuple):
    why: Why
    since: float
    pod: Pod | None = None


class Expected(Struct, frozen=True, gc=False):
    daemonset: DaemonSet
    sizes: list[Demand]
    """The likeliest first. Room is held for the first that fits."""
    rank: int
    until: float
    why: Why
    exists: bool
    regardless: bool = False
    """Room is held even while it does not fit."""


class ExpectedPods(Rule):
    def __init__(self, sizes: Sizes) -> None:
        super().__init__(sizes.settings, sizes.state)
        self.sizes = sizes
        self._limits = sizes.settings.daemons
        self._signs = Index[str, str, _Sign]()
        """By node and DaemonSet: those that the state no longer shows."""
        self._rejected: dict[tuple[str, str], tuple[str, float]] = {}
        """By node and DaemonSet: the revision that the kubelet rejected, and until when."""
        self._rejections_end = Deadlines[tuple[str, str]]()
        self._untainted: dict[str, tuple[float, Node]] = {}

    @observes(NodeChanged)
    def _on_node(self, change: NodeChanged, now: float) -> None:
        old, new = change.old, change.new
        if new is None:
            self._signs.pop(change.name, None)
        elif old and (old.labels, old.taints) == (new.labels, new.taints):
            return
        elif not change.listed:
            self._note_eligible(old, new, now)
        self._untainted.pop(change.name, None)

    @observes(Untainted)
    def _on_offer(self, change: Untainted, now: float) -> None:
        seen = self._as_offered(self.state.nodes[change.name], now)
        left = tuple(taint for taint in seen.taints if taint not in change.taints)
        if left != seen.taints:
            offered = replace(seen, taints=left)
            self._note_eligible(seen, offered, now)
            # It may be the scheduler that is behind, so not for long.
            self._untainted[seen.name] = (now + _WATCH_LAG, offered)

    def _note_eligible(self, old: Node | None, new: Node, now: float) -> None:
        for daemonset in self.state.daemonsets.values():
            if daemonset.wants(new) and not (old and daemonset.wants(old)):
                self._signs.put(new.name, daemonset.key, _Sign(Why.ELIGIBLE, now))

    @observes(Bound)
    def _on_binding(self, change: Bound, now: float) -> None:
        pod = change.pod
        if not pod.daemon:
            return
        if self._limits.schedulers == (pod.scheduler or DEFAULT_SCHEDULER,):
            self._signs.drop(pod.node, pod.workload.key)
        else:
            self._signs.put(pod.node, pod.workload.key, _Sign(Why.BOUND, now, pod))

    @observes(Left)
    def _on_leaving(self, change: Left, now: float) -> None:
        pod, key = change.pod, change.pod.workload.key
        if not (pod.daemon and (node := pod.node or pod.target) in self.state.nodes):
            return
        self._signs.drop(node, key)
        if change.had_room:
            self._rejected.pop((node, key), None)
            self._signs.put(node, key, _Sign(Why.VACATED, now, pod))
        elif pod.node:
            # The controller's backoff between such attempts grows to a quarter of an hour.
            self._rejected[node, key] = (pod.template_generation, until := now + 1800)
            self._rejections_end.add(until, (node, key))
        elif not (pod.gated or self.is_blocked(pod)) and now < self._waits_until(pod):
            self._signs.put(node, key, _Sign(Why.WITHDRAWN, now, pod))

    def tick(self, now: float) -> tuple[()]:
        for place in self._rejections_end.due(now):
            if place in self._rejected and self._rejected[place][1] <= now:
                del self._rejected[place]
        return ()

    def is_blocked(self, pod: Pod) -> bool:
        """Whether something other than room keeps this daemon pod from running."""
        revision, _ = self._rejected.get((pod.target, pod.workload.key), (None, 0.0))
        was_rejected = revision == pod.template_generation
        return was_rejected or is_blocked_otherwise(pod) or self.sizes.starts_nowhere(pod)

    def on(self, name: str, now: float) -> tuple[list[Expected], float]:
        """The highest rank first, and when to look again if nothing else changes."""
        if name not in self.state.nodes:
            return [], math.inf
        node = self._as_offered(self.state.nodes[name], now)
        review = [self._untainted[name][0]] if name in self._untainted else []
        for key, sign in list(self._signs.of(name).items()):
            # A template may yet be proven, so a sign is kept for as long as it could count.
            longest = max(self._limits.hold_expected, self._limits.hold_unproven)
            if now < (end := sign.since + (_WATCH_LAG if sign.why is Why.BOUND else longest)):
                review.append(end)
            else:
                self._signs.drop(name, key)

        found = []
        for key, sign in self._signs_on(name).items():
            daemonset = self.state.daemonsets.get(key)
            if daemonset and self.settings.holds_for(daemonset):
                found += [e for e in self._expect(daemonset, node, sign, now) if now < e.until][:1]
                review += [e.until for e in found[-1:]]
        found.sort(key=lambda expected: (-expected.rank, not expected.exists))
        return found, min(review, default=math.inf)

    def _signs_on(self, node: str) -> dict[str, _Sign]:
        """For each DaemonSet, the one that says most."""
        signs = dict(self._signs.of(node))
        daemons = [pod for pod in self.state.residents.of(node).values() if pod.daemon]
        for pod in sorted(daemons, key=lambda pod: not pod.deleting):
            key = pod.workload.key
            if pod.deleting:
                signs[key] = _Sign(Why.LEAVING, pod.deleting, pod)
            elif key in signs and signs[key].why is not Why.BOUND:
                del signs[key]
        for pod in self.state.pending_daemons.of(node).values():
            if not (pod.deleting or pod.gated):
                signs[pod.workload.key] = _Sign(Why.PENDING, pod.created, pod)
        return signs

    def _expect(
        self, daemonset: DaemonSet, node: Node, sign: _Sign, now: float
    ) -> Iterator[Expected]:
        why, since, pod = sign
        examples = [pod] if pod else self.sizes.examples(daemonset, node)
        exists = why in (Why.PENDING, Why.BOUND)
        like = examples[0] if examples else None
        if like and (like.never_preempts or (exists and self.is_blocked(like))):
            return
        is_current = like is not None and like.template_generation == daemonset.template_generation
        if not (exists or daemonset.wants(node)):
            return
        if like and (exists or is_current) and not node.accepts(like.placement):
            return
        if like and is_current and not exists and self.sizes.starts_nowhere(like):
            return

        demands = [example.demand for example in examples]
        if pod is None and not is_current:
            # Admission may have added to the old pods, and the template may have grown.
            resources = largest(daemonset.demand.resources, like.demand.resources if like else {})
            demands.insert(0, Demand(resources, daemonset.demand.ports, extended_in(resources)))
        verdict = pod.unschedulable if pod else ""
        sizes = [Demand(countable(demand, node, verdict), demand.ports) for demand in demands]
        rank = self._limits.rank(like.priority if like else 0)

        if pod and why is Why.PENDING:
            for eviction in reversed(read_evictions(node.evictions)):
                at = eviction.at.timestamp()
                is_ours = eviction.daemonset == daemonset.key and not eviction.refused
                if is_ours and at <= now + _WATCH_LAG:
                    latest = at + max(self._limits.hold_pending, self._limits.hold_after_eviction)
                    held = min(eviction.held_until.timestamp(), latest)
                    yield Expected(daemonset, sizes, rank, held, Why.MAKING_ROOM, True, True)
                    yield Expected(daemonset, sizes, rank, latest, why, True)
                    break
            until = self._waits_until(pod)
        elif why is Why.BOUND:
            # It is a resident already, but our scheduler may not know.
            taken = Demand(dict.fromkeys(sizes[0].resources, 0), sizes[0].ports)
            yield Expected(daemonset, [taken], rank, since + _WATCH_LAG, why, True, True)
            return
        elif why is Why.WITHDRAWN or not (is_current or self.sizes.is_proven(daemonset)):
            until = since + self._limits.hold_unproven
        else:
            # A terminating pod's grace period is its owner's to set, so it cannot be the limit.
            leaving = why is Why.LEAVING
            until = since + (self._limits.hold_pending if leaving else self._limits.hold_expected)
        yield Expected(daemonset, sizes, rank, until, why, exists)

    def _waits_until(self, pod: Pod) -> float:
        limits = self._limits
        if pod.unschedulable:
            return pod.created + limits.hold_pending
        # No scheduler has looked at it. It may be in a long queue, or name one that is not there.
        is_queued = self.settings.serves(pod.scheduler) or pod.scheduler == DEFAULT_SCHEDULER
        patience = limits.hold_expected if is_queued else limits.hold_unproven
        return pod.created + min(patience, limits.hold_pending)

    def _as_offered(self, node: Node, now: float) -> Node:
        until, offered = self._untainted.get(node.name, (0.0, node))
        if now < until:
            return offered
        self._untainted.pop(node.name, None)
        return node
