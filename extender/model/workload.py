"""Who a pod belongs to."""

import hashlib

import msgspec
from msgspec import Struct

from extender.model import wire
from extender.model.nodelists import NodeLists, lists_in

API_VERSIONS = {
    "Deployment": "apps/v1",
    "ReplicaSet": "apps/v1",
    "StatefulSet": "apps/v1",
    "ReplicationController": "v1",
    "Job": "batch/v1",
    "CronJob": "batch/v1",
    "Namespace": "v1",
}
"""The kinds whose annotations apply to their pods."""

PARENTS = {"ReplicaSet": "Deployment", "Job": "CronJob"}


class Reference(Struct, frozen=True, cache_hash=True, weakref=True):
    """Enough of an object to put an Event on it."""

    api_version: str
    kind: str
    namespace: str
    name: str
    uid: str

    @property
    def key(self) -> str:
        """Anyone can name any UID as an owner, but an owner counts only in its own namespace."""
        return f"{self.namespace}/{self.uid}"

    def __str__(self) -> str:
        return f"{self.kind} {self.namespace}{'/' if self.namespace else ''}{self.name}"


class Workload(Reference, frozen=True):
    """A pod's controller at one revision of its template, or the pod itself if it has none."""

    revision: str = ""


class Owner(Struct, frozen=True, gc=False):
    """An object of one of the kinds in API_VERSIONS."""

    reference: Reference
    lists: NodeLists | None
    parent: Workload | None = None
    """A ReplicaSet's Deployment, or a Job's CronJob at the revision that made it."""
    desired: int = 0
    ready: int = 0
    """By its controller's count; 0 while that is about an earlier spec."""
    sets_node_name: bool = False
    finished: bool = False
    """A Job that will make no more pods."""

    @property
    def kind(self) -> str:
        return self.reference.kind

    @property
    def key(self) -> str:
        return self.reference.name if self.reference.kind == "Namespace" else self.reference.key


def read_owner(kind: str, shape: wire.Object) -> Owner:
    metadata = shape.metadata
    reference = Reference(API_VERSIONS[kind], kind, metadata.namespace, metadata.name, metadata.uid)
    lists = lists_in(metadata.annotations)
    if isinstance(shape, wire.Controller):
        parent, spec = parent_of(reference, metadata), shape.spec
        is_current = shape.status.observed_generation >= metadata.generation
        return Owner(
            reference,
            # A Deployment copies annotations down but never removes them, so the copy goes stale.
            None if parent else lists,
            parent,
            spec.replicas,
            shape.status.ready_replicas if is_current else 0,
            bool(spec.template.spec.node_name),
        )
    if isinstance(shape, wire.Job):
        # Without the template's labels, which name the run.
        template = shape.spec.template.spec
        parent = parent_of(reference, metadata, hashlib.sha256(template).hexdigest()[:10])
        has_ended = any(
            condition.type in ("Complete", "Failed") and condition.status == "True"
            for condition in shape.status.conditions
        )
        return Owner(
            reference,
            lists,
            parent,
            sets_node_name=bool(msgspec.json.decode(template, type=wire.NodeName).node_name),
            finished=has_ended,
        )
    return Owner(reference, lists)


def parent_of(child: Reference, metadata: wire.Metadata, revision: str = "") -> Workload | None:
    """A ReplicaSet's Deployment, or a Job's CronJob."""
    owner, kind = metadata.controller, PARENTS.get(child.kind)
    if owner and (owner.api_version, owner.kind) == (child.api_version, kind):
        return Workload(
            owner.api_version, owner.kind, child.namespace, owner.name, owner.uid, revision
        )
    return None


def is_on(switch: str | None) -> bool:
    return switch is not None and switch.strip(" \t\r\n\"'").lower() in ("true", "yes", "on")


def is_off(switch: str | None) -> bool:
    """Whether an opt-out annotation is set. Anything but a clear yes opts out, to be safe."""
    return switch is not None and not is_on(switch)
