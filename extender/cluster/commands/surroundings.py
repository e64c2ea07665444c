"""The part of the cluster that bears on one pod. It does not grow with the number of pods."""

import asyncio
import itertools
from typing import NamedTuple

from extender.cluster.commands.reader import Reader, read_each
from extender.cluster.commands.workload_pods import members_of, pods_matching
from extender.cluster.kinds import DAEMONSETS, NODES, OWNERS
from extender.model.daemonset import read_daemonset
from extender.model.node import Node, read_node
from extender.model.pod import Pod
from extender.model.settings import Settings
from extender.model.workload import Owner, read_owner
from extender.policy.engine import Record

MOST_EXAMINED = 50
"""Whether room is held on a node depends on every pod there, so those cost a request each."""


class Surroundings(NamedTuple):
    records: list[Record]
    unexamined: int
    """Nodes that may hold room, and that the records show as holding none."""


async def surroundings(reader: Reader, pod: Pod, settings: Settings, now: float) -> Surroundings:
    node_shapes, daemonset_shapes, owners, replicas, unbound = await asyncio.gather(
        reader.matching(NODES),
        reader.matching(DAEMONSETS),
        _owners(reader, pod),
        _replicas(reader, pod),
        pods_matching(reader, fields="spec.nodeName="),
    )
    nodes, daemonsets = (
        read_each(read_node, node_shapes),
        read_each(read_daemonset, daemonset_shapes),
    )
    holding = [] if pod.daemon else _may_hold(pod, unbound, nodes, settings, now)
    examined = set(holding[:MOST_EXAMINED])
    reads = [pods_matching(reader, fields=f"spec.nodeName={node}") for node in examined]
    if settings.daemons.are_spared_by(pod):
        reads += [members_of(reader, daemonset.reference) for daemonset in daemonsets]
    pods = {
        one.uid: one
        for one in itertools.chain(replicas, unbound, *await asyncio.gather(*reads))
        if not one.daemon or one.node in examined or one.target in examined or _is_settled(one)
    }
    records: list[Record] = [*nodes, *daemonsets, *owners, *pods.values()]
    return Surroundings(records, len(holding) - len(examined))


def _may_hold(
    pod: Pod, unbound: list[Pod], nodes: list[Node], settings: Settings, now: float
) -> list[str]:
    """The nodes that this pod could use and that a daemon pod waits for, the newest first."""
    usable = {node.name: node for node in nodes if node.accepts(pod.placement)}
    waiting = [
        one
        for one in sorted(unbound, key=lambda one: -one.created)
        if one.target in usable
        and (now < one.created + settings.daemons.hold_pending or usable[one.target].evictions)
    ]
    return list(dict.fromkeys(one.target for one in waiting))


def _is_settled(daemon: Pod) -> bool:
    """Any other would seem to fit a node whose residents were not read, and have room held."""
    return bool(daemon.node) and not daemon.deleting


async def _owners(reader: Reader, pod: Pod) -> list[Owner]:
    async def read(kind_name: str, namespace: str, name: str) -> Owner | None:
        kind = next((kind for kind in OWNERS if kind.name == kind_name), None)
        shape = kind and await reader.one(kind, namespace, name)
        return read_owner(kind_name, shape) if shape else None

    owner = await read(pod.workload.kind, pod.namespace, pod.workload.name)
    above = owner.parent if owner else None
    parent = await read(above.kind, pod.namespace, above.name) if above else None
    return list(filter(None, (owner, parent, await read("Namespace", "", pod.namespace))))


async def _replicas(reader: Reader, pod: Pod) -> list[Pod]:
    """Avoidance yields to their spreading."""
    return [] if pod.bare or pod.daemon else await members_of(reader, pod.workload)
