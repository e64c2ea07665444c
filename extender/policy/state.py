"""The cluster as the watches show it, indexed so that no verb walks all pods or all nodes."""

import math
from collections.abc import Collection, Iterator
from typing import Any

from extender.model.budget import Budget
from extender.model.daemonset import DaemonSet
from extender.model.node import Node
from extender.model.nodelists import NodeLists
from extender.model.pod import Pod
from extender.model.workload import API_VERSIONS, Owner, Reference, Workload
from extender.policy.healthy import HealthyReplicas
from extender.policy.index import Index

Record = Pod | Node | DaemonSet | Owner | Budget

_FARTHEST_AHEAD = 1_000_000
"""A version further beyond the watch's than this was made up."""


class State:
    def __init__(self) -> None:
        self.fresh = False
        """Every watch is synced and keeping up."""
        self.pod_version = 0
        """How far the pod watch has got."""
        self.sampled: Collection[str] | None = None
        """For a command that has not read all pods, the nodes whose pods it has read."""
        self.pods: dict[str, Pod] = {}
        self.nodes: dict[str, Node] = {}
        self.daemonsets: dict[str, DaemonSet] = {}
        self.budgets: dict[str, Budget] = {}
        self.owners: dict[str, dict[str, Owner]] = {kind: {} for kind in API_VERSIONS}
        self.by_kind: dict[str, dict[str, Any]] = {
            "Pod": self.pods,
            "Node": self.nodes,
            "DaemonSet": self.daemonsets,
            "PodDisruptionBudget": self.budgets,
            **self.owners,
        }

        self.tainted: set[str] = set()
        self._budgets_by_anchor = Index[tuple[str, ...], str, Budget]()
        self.requested: dict[str, dict[str, int]] = {}
        """By node, the sum of its residents' requests."""
        self.ended_daemons = Index[str, str, Pod]()
        """Finished daemon pods, by their DaemonSet's key."""

        # Unfinished pods by UID, grouped in the ways that the rules ask for them.
        self.residents = Index[str, str, Pod]()
        """By the node they are bound to."""
        self.members = Index[str, str, Pod]()
        """By their controller's key."""
        self.pending_daemons = Index[str, str, Pod]()
        """By the node they are meant for."""
        self.named = Index[str, str, Pod]()
        """Unbound ones only, by namespace and name."""
        self.nominated = Index[str, str, Pod]()
        """By the node that the scheduler is clearing for them."""
        self._healthy: dict[Workload, HealthyReplicas] = {}
        """Only of the revisions that a rule has asked about, which few ever are."""

    def put(self, record: Record) -> None:
        self.drop(record.kind, record.key)
        self.by_kind[record.kind][record.key] = record
        if isinstance(record, Pod):
            for index, group in self._places(record):
                index.put(group, record.uid, record)
            self._count(record, 1)
            if healthy := self._healthy_beside(record):
                healthy.add(record)
        elif isinstance(record, Budget):
            self._budgets_by_anchor.put(record.anchor, record.uid, record)
        elif isinstance(record, Node) and record.taints:
            self.tainted.add(record.name)

    def drop(self, kind: str, key: str) -> None:
        record = self.by_kind[kind].pop(key, None)
        if isinstance(record, Pod):
            for index, group in self._places(record):
                index.drop(group, key)
            self._count(record, -1)
            if healthy := self._healthy_beside(record):
                healthy.remove(record)
                if not healthy.told_of:
                    del self._healthy[record.workload]
        elif isinstance(record, Budget):
            self._budgets_by_anchor.drop(record.anchor, key)
        elif isinstance(record, Node):
            self.tainted.discard(key)

    def _places(self, pod: Pod) -> list[tuple[Index[str, str, Pod], str]]:
        if pod.finished:
            return [(self.ended_daemons, pod.workload.key)] if pod.daemon else []
        places = [(self.members, pod.workload.key)]
        if pod.node:
            places.append((self.residents, pod.node))
            return places
        places.append((self.named, str(pod)))
        if pod.target:
            places.append((self.pending_daemons, pod.target))
        if pod.nominated:
            places.append((self.nominated, pod.nominated))
        return places

    def _count(self, pod: Pod, sign: int) -> None:
        if pod.finished or not pod.node:
            return
        requested = self.requested.setdefault(pod.node, {})
        for resource, amount in pod.demand.resources.items():
            requested[resource] = requested.get(resource, 0) + sign * amount
        if pod.node not in self.residents:
            del self.requested[pod.node]

    def _healthy_beside(self, pod: Pod) -> HealthyReplicas | None:
        return self._healthy.get(pod.workload) if self._healthy and not pod.finished else None

    def is_ahead(self, pod: Pod) -> bool:
        """Whether this pod, from a request, is newer than anything that the watch has shown."""
        shown = self.pod_version
        return 0 < shown < pod.version <= shown + _FARTHEST_AHEAD and pod.uid not in self.pods

    def needs_node(self, pod: Pod) -> bool:
        """Whether this pod, from a request, is really being scheduled."""
        known = self.pods.get(pod.uid)
        return not (known.node or known.finished) if known else self.is_ahead(pod)

    def owner(self, reference: Reference) -> Owner | None:
        owners = self.owners.get(reference.kind)
        return owners.get(reference.key) if owners else None

    def lacks_owner(self, workload: Workload) -> bool:
        """Whether an object above this workload's pods is still on its way through a watch."""
        if owner := self.owner(workload):
            return owner.parent is not None and self.owner(owner.parent) is None
        return API_VERSIONS.get(workload.kind) == workload.api_version

    def top(self, workload: Workload) -> Workload:
        """What a user thinks of as the workload: a Deployment or CronJob, not what it makes."""
        owner = self.owner(workload)
        return (owner and owner.parent) or workload

    def workload_of(self, pod: Pod) -> Workload:
        """Whom a tabu is for. A CronJob's runs are one workload; a Deployment's revisions not."""
        return self.top(pod.workload) if pod.workload.kind == "Job" else pod.workload

    def node_lists(self, pod: Pod) -> list[tuple[Reference, NodeLists]]:
        """The annotations that apply to a pod, each with the object that carries it."""
        owner = self.owner(pod.workload)
        parent = owner and owner.parent and self.owner(owner.parent)
        found = [(pod.reference, pod.lists)] if pod.lists else []
        for above in (owner, parent, self.owners["Namespace"].get(pod.namespace)):
            if above and above.lists:
                found.append((above.reference, above.lists))
        return found

    def budgets_of(self, pod: Pod) -> list[Budget]:
        anchors = [(pod.namespace,), *((pod.namespace, *label) for label in pod.labels.items())]
        near = (one for anchor in anchors for one in self._budgets_by_anchor.of(anchor).values())
        return [budget for budget in near if budget.covers(pod)]

    def rivals(self, pod: Pod, node: str) -> list[Pod]:
        """The nominated pods that the scheduler counts as already there when it places this one."""
        nominated = self.nominated.of(node).values()
        return [
            other for other in nominated if other.uid != pod.uid and other.priority >= pod.priority
        ]

    def replicas(self, workload: Reference) -> Iterator[Pod]:
        """A controller's pods, less those on their way out."""
        return (pod for pod in self.members.of(workload.key).values() if not pod.deleting)

    def well_elsewhere(
        self, pod: Pod, node: str, now: float, bound_by: float = math.inf
    ) -> Pod | None:
        """Of the replicas of its revision that run well on other nodes, the last to be bound."""
        if (healthy := self._healthy.get(pod.workload)) is None:
            healthy = HealthyReplicas()
            for other in self.members.of(pod.workload.key).values():
                if other.workload == pod.workload:
                    healthy.add(other)
            if healthy.told_of:
                self._healthy[pod.workload] = healthy
        return next((p for p in healthy.latest_first(bound_by, now) if p.node != node), None)
