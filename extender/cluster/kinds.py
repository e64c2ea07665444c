"""The kinds that are listed and watched, and how each is fed to the policy."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any, Generic, TypeVar
from urllib.parse import quote

from extender.model import wire
from extender.model.budget import read_budget
from extender.model.daemonset import read_daemonset
from extender.model.node import read_node
from extender.model.pod import read_pod
from extender.model.workload import Reference, read_owner
from extender.policy.engine import Engine

Shape = TypeVar("Shape", bound=wire.Object)


@dataclass(frozen=True)
class Kind(Generic[Shape]):
    api_version: str
    name: str
    shape: type[Shape]
    """`wire.Object` asks the server for metadata only."""

    @property
    def plural(self) -> str:
        return f"{self.name.lower()}s"

    @property
    def group(self) -> str:
        return self.api_version.rpartition("/")[0]

    def path(self, namespace: str = "", name: str = "") -> str:
        root = f"/apis/{self.api_version}" if self.group else f"/api/{self.api_version}"
        scope = f"/namespaces/{quote(namespace, safe='')}" if namespace else ""
        return f"{root}{scope}/{self.plural}" + (f"/{quote(name, safe='')}" if name else "")


PODS = Kind("v1", "Pod", wire.Pod)
NODES = Kind("v1", "Node", wire.Node)
DAEMONSETS = Kind("apps/v1", "DaemonSet", wire.DaemonSet)
BUDGETS = Kind("policy/v1", "PodDisruptionBudget", wire.Budget)
REPLICASETS = Kind("apps/v1", "ReplicaSet", wire.Object)
OWNERS = (
    Kind("apps/v1", "Deployment", wire.Object),
    REPLICASETS,
    Kind("apps/v1", "StatefulSet", wire.Object),
    Kind("batch/v1", "Job", wire.Object),
)
WATCHED: tuple[Kind[Any], ...] = (NODES, DAEMONSETS, BUDGETS, *OWNERS, PODS)

EVENTS = Kind("v1", "Event", wire.Object)
LEASES = Kind("coordination.k8s.io/v1", "Lease", wire.Object)
NAMESPACES = Kind("v1", "Namespace", wire.Object)


@dataclass(frozen=True)
class Feed(Generic[Shape]):
    kind: Kind[Shape]
    put: Callable[[Shape, float, bool], str]
    """Takes the object, the time, and whether this is the first list. Returns its key."""
    drop: Callable[[str, float], None]
    keys: Collection[str]


def feeds(engine: Engine) -> list[Feed[Any]]:
    state = engine.state

    def put_pod(shape: wire.Pod, now: float, _: bool) -> str:
        engine.put_pod(read_pod(shape), now)
        return shape.metadata.uid

    def put_node(shape: wire.Node, now: float, at_start: bool) -> str:
        engine.put_node(read_node(shape), now, at_start)
        return shape.metadata.name

    def put_daemonset(shape: wire.DaemonSet, _now: float, _: bool) -> str:
        engine.put_daemonset(read_daemonset(shape))
        return shape.metadata.uid

    def put_budget(shape: wire.Budget, _now: float, _: bool) -> str:
        engine.put_budget(read_budget(shape))
        return shape.metadata.uid

    return [
        Feed(NODES, put_node, engine.drop_node, state.nodes),
        Feed(
            DAEMONSETS, put_daemonset, lambda uid, _: engine.drop_daemonset(uid), state.daemonsets
        ),
        Feed(BUDGETS, put_budget, lambda uid, _: engine.drop_budget(uid), state.budgets),
        *(_owner_feed(engine, kind) for kind in OWNERS),
        Feed(PODS, put_pod, engine.drop_pod, state.pods),
    ]


def _owner_feed(engine: Engine, kind: Kind[wire.Object]) -> Feed[wire.Object]:
    uids: set[str] = set()

    def put(shape: wire.Object, _now: float, _: bool) -> str:
        meta = shape.metadata
        reference = Reference(kind.api_version, kind.name, meta.namespace, meta.name, meta.uid)
        engine.put_owner(reference, read_owner(meta))
        uids.add(meta.uid)
        return meta.uid

    def drop(uid: str, _now: float) -> None:
        engine.drop_owner(uid)
        uids.discard(uid)

    return Feed(kind, put, drop, uids)
