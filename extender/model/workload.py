"""Who a pod belongs to."""

from msgspec import Struct

from extender.model import wire
from extender.model.nodelists import NodeLists, read_node_lists


class Reference(Struct, frozen=True, cache_hash=True, weakref=True):
    """Enough of an object to put an Event on it."""

    api_version: str
    kind: str
    namespace: str
    name: str
    uid: str

    def __str__(self) -> str:
        return f"{self.kind} {self.namespace}{'/' if self.namespace else ''}{self.name}"


class Workload(Reference, frozen=True):
    """A pod's controller at one revision of its template, or the pod itself if it has none."""

    revision: str = ""


class Owner(Struct, frozen=True, gc=False):
    """The metadata of a Deployment, ReplicaSet, StatefulSet or Job."""

    deployment: Reference | None
    """The Deployment that owns this ReplicaSet."""
    lists: NodeLists | None


def lists_in(annotations: wire.Annotations | None) -> NodeLists | None:
    if annotations and (annotations.forbid_nodes or annotations.avoid_nodes):
        return read_node_lists(annotations.forbid_nodes, annotations.avoid_nodes)
    return None


def read_owner(metadata: wire.Metadata) -> Owner:
    parent = metadata.controller
    if parent and (parent.api_version, parent.kind) == ("apps/v1", "Deployment"):
        # A Deployment copies annotations down but never removes them, so the copy goes stale.
        deployment = Reference("apps/v1", parent.kind, metadata.namespace, parent.name, parent.uid)
        return Owner(deployment, None)
    return Owner(None, lists_in(metadata.annotations))


def is_off(switch: str | None) -> bool:
    """Whether an opt-out annotation is set. Anything but a clear yes opts out, to be safe."""
    return switch is not None and switch.strip(" \t\r\n\"'").lower() not in ("true", "yes", "on")
