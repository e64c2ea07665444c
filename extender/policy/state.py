"""The cluster as the watches show it, indexed so that no verb walks all pods or all nodes."""

from collections.abc import Iterable

from extender.model.budget import Budget
from extender.model.daemonset import DaemonSet
from extender.model.node import Node
from extender.model.nodelists import NodeLists
from extender.model.pod import Pod
from extender.model.workload import Owner, Reference, Workload
from extender.policy.index import Index

_ANNOTATED_KINDS = {("apps/v1", "ReplicaSet"), ("apps/v1", "StatefulSet"), ("batch/v1", "Job")}


class State:
    def __init__(self) -> None:
        self.fresh = False
        """Every watch is synced and keeping up."""
        self.pod_version = 0
        """How far the pod watch has got."""
        self.pods: dict[str, Pod] = {}
        self.nodes: dict[str, Node] = {}
        self.tainted: set[str] = set()
        self.daemonsets: dict[str, DaemonSet] = {}
        self.owners: dict[str, Owner] = {}
        self.budgets: dict[str, Budget] = {}

        self.ended_daemons = Index[str, str, Pod]()
        """Finished daemon pods, by their DaemonSet's UID."""

        # Unfinished pods by UID, grouped in the ways that the rules ask for them.
        self.residents = Index[str, str, Pod]()
        """By the node they are bound to."""
        self.members = Index[str, str, Pod]()
        """By their controller's UID."""
        self.pending_daemons = Index[str, str, Pod]()
        """By the node they are meant for."""
        self.named = Index[str, str, Pod]()
        """Unbound ones only, by namespace and name."""
        self.nominated = Index[str, str, Pod]()
        """By the node that the scheduler is clearing for them."""

    def put_pod(self, pod: Pod) -> None:
        self.drop_pod(pod.uid)
        self.pods[pod.uid] = pod
        for index, group in self._places(pod):
            index.put(group, pod.uid, pod)

    def drop_pod(self, uid: str) -> Pod | None:
        if pod := self.pods.pop(uid, None):
            for index, group in self._places(pod):
                index.drop(group, uid)
        return pod

    def _places(self, pod: Pod) -> list[tuple[Index[str, str, Pod], str]]:
        if pod.finished:
            return [(self.ended_daemons, pod.workload.uid)] if pod.daemon else []
        places = [(self.members, pod.workload.uid)]
        if pod.node:
            places.append((self.residents, pod.node))
            return places
        places.append((self.named, str(pod)))
        if pod.target:
            places.append((self.pending_daemons, pod.target))
        if pod.nominated:
            places.append((self.nominated, pod.nominated))
        return places

    def put_node(self, node: Node) -> None:
        self.nodes[node.name] = node
        if node.taints:
            self.tainted.add(node.name)
        else:
            self.tainted.discard(node.name)

    def drop_node(self, name: str) -> None:
        self.nodes.pop(name, None)
        self.tainted.discard(name)

    def is_unbound(self, uid: str) -> bool:
        pod = self.pods.get(uid)
        return pod is not None and not pod.node and not pod.finished

    def is_ahead(self, pod: Pod) -> bool:
        """Whether this pod, from a request, is newer than anything that the watch has shown."""
        return pod.version > self.pod_version and pod.uid not in self.pods

    def lacks_owner(self, workload: Workload) -> bool:
        """Whether annotations that apply to this workload may still be on their way."""
        if owner := self.owners.get(workload.uid):
            return owner.deployment is not None and owner.deployment.uid not in self.owners
        return (workload.api_version, workload.kind) in _ANNOTATED_KINDS

    def top(self, workload: Workload) -> Reference:
        """The object that a user thinks of as the workload: a Deployment, not its ReplicaSet."""
        owner = self.owners.get(workload.uid)
        return owner.deployment if owner and owner.deployment else workload

    def node_lists(self, pod: Pod) -> list[tuple[Reference, NodeLists]]:
        """The annotations that apply to a pod, each with the object that carries it."""
        found = [(pod.reference, pod.lists)] if pod.lists else []
        top = self.top(pod.workload)
        if (owner := self.owners.get(top.uid)) and owner.lists:
            found.append((top, owner.lists))
        return found

    def rivals(self, pod: Pod, node: str) -> list[Pod]:
        """The nominated pods that the scheduler counts as already there when it places this one."""
        nominated = self.nominated.of(node).values()
        return [
            other for other in nominated if other.uid != pod.uid and other.priority >= pod.priority
        ]

    def replicas(self, workload: Reference) -> Iterable[Pod]:
        """A controller's pods, less those on their way out."""
        return (pod for pod in self.members.of(workload.uid).values() if not pod.deleting)
