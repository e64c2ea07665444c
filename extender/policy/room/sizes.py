"""What a DaemonSet's pods show and its template cannot: their admitted size, and if they start.

Only live pods count, so nothing that has gone goes on setting the size.
"""

import itertools

from extender.model.daemonset import DaemonSet
from extender.model.node import Node
from extender.model.pod import Pod
from extender.model.settings import Settings
from extender.model.status import Fault
from extender.policy.changes import PodChanged
from extender.policy.index import Index
from extender.policy.rule import Rule, observes
from extender.policy.state import State

_Size = tuple[str, int, frozenset[object]]
"""A revision of the template, the priority, and the requests and host ports."""

_COMPARED = 200
"""Pods of each size, in the search for one on a like node."""
_PEERS = 30


class Sizes(Rule):
    def __init__(self, settings: Settings, state: State) -> None:
        super().__init__(settings, state)
        self._pods: dict[str, Index[_Size, str, Pod]] = {}
        """By the DaemonSet's key."""
        self._flawed = Index[str, str, None]()
        """The pods that lack an image or a Secret, likewise."""
        self._starting_nowhere: dict[str, set[str]] = {}
        """Revisions, likewise."""
        self.version = 0
        """Changes whenever any answer may have."""

    @observes(PodChanged)
    def _track(self, change: PodChanged, now: float) -> None:
        pod = change.new or change.old
        if not (pod and (pod.daemon or (change.old and change.old.daemon))):
            return
        touched = {p.workload.key for p in (change.old, change.new) if p and p.daemon}
        before = [set(self._pods.setdefault(key, Index())) for key in touched]
        if (old := change.old) and old.daemon:
            self._pods[old.workload.key].drop(_size(old), old.uid)
            self._flawed.drop(old.workload.key, old.uid)
        if (new := change.new) and new.daemon and new.target and not new.finished:
            self._pods[new.workload.key].put(_size(new), new.uid, new)
            if new.fault in (Fault.IMAGE, Fault.CONFIG):
                self._flawed.put(new.workload.key, new.uid, None)
        for key, sizes in zip(touched, before, strict=True):
            self.version += sizes != self._pods[key].keys()
            if not self._pods[key]:
                del self._pods[key]
            if key in self._flawed or key in self._starting_nowhere:
                self._review_starts(key)

    def _review_starts(self, key: str) -> None:
        peers = list(itertools.islice(reversed(self.state.members.get(key, {}).values()), _PEERS))
        revisions = {peer.template_generation for peer in peers if peer.uid in self._flawed.of(key)}
        revisions -= {peer.template_generation for peer in peers if peer.has_run}
        self.version += revisions != self._starting_nowhere.pop(key, set())
        if revisions:
            self._starting_nowhere[key] = revisions

    def starts_nowhere(self, pod: Pod) -> bool:
        """Whether its revision lacks an image or a Secret on the nodes that did have room."""
        return pod.template_generation in self._starting_nowhere.get(pod.workload.key, ())

    def is_proven(self, daemonset: DaemonSet) -> bool:
        """Whether admission has let in a pod of the present template."""
        sizes = self._pods.get(daemonset.key, ())
        return any(size[0] == daemonset.template_generation for size in sizes)

    def examples(self, daemonset: DaemonSet, node: Node) -> list[Pod]:
        """A pod of each size that the next one on this node may have, the largest first."""
        sizes = self._pods.get(daemonset.key, Index()).items()
        current = [pods for size, pods in sizes if size[0] == daemonset.template_generation]
        groups = current or [pods for _, pods in sizes]
        if len(groups) > 1:
            like = [pods for pods in groups if self._has_like_node(pods, node)]
            groups = like or groups
        examples = [next(reversed(pods.values())) for pods in groups]
        return sorted(
            examples,
            key=lambda pod: (node.share(pod.demand.resources), pod.priority, len(pod.demand.ports)),
            reverse=True,
        )

    def _has_like_node(self, pods: dict[str, Pod], node: Node) -> bool:
        nodes = (self.state.nodes.get(pod.target) for pod in pods.values())
        kind = _kind(node)
        return any(other and _kind(other) == kind for other in itertools.islice(nodes, _COMPARED))


def _size(pod: Pod) -> _Size:
    asked = frozenset((*pod.demand.resources.items(), *pod.demand.ports))
    return pod.template_generation, pod.priority, asked


def _kind(node: Node) -> object:
    # The memory of two nodes of one type differs by a few pages.
    cpu, memory = (node.allocatable.get(name, 0) for name in ("cpu", "memory"))
    return node.labels.get("node.kubernetes.io/instance-type"), cpu, round(memory / 2**30)
