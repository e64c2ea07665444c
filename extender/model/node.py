"""The record kept for each node."""

from sys import intern

from msgspec import Struct

from extender.model import wire
from extender.model.placement import Labels, Placement
from extender.model.resources import Resources, read_resources
from extender.model.workload import Reference


class Node(Struct, frozen=True, gc=False):
    name: str
    uid: str
    version: int
    labels: Labels
    taints: tuple[wire.Taint, ...]
    """Only those that keep pods out."""
    allocatable: Resources
    memory: str | None

    @property
    def reference(self) -> Reference:
        return Reference("v1", "Node", "", self.name, self.uid)

    def accepts(self, placement: Placement) -> bool:
        return placement.selects(self.name, self.labels) and not placement.untolerated(self.taints)


def read_node(node: wire.Node) -> Node:
    metadata = node.metadata
    return Node(
        name=intern(metadata.name),
        uid=metadata.uid,
        version=metadata.version,
        labels={intern(key): intern(value) for key, value in (metadata.labels or {}).items()},
        taints=tuple(taint for taint in node.spec.taints if taint.effect != "PreferNoSchedule"),
        allocatable=read_resources(node.status.allocatable),
        memory=(metadata.annotations or wire.NO_ANNOTATIONS).memory,
    )
