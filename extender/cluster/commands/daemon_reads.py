"""What there is to read about one DaemonSet, without reading every pod of a large cluster."""

import asyncio
import time
from collections.abc import Callable, Iterable
from functools import partial

from extender.cluster.client import ApiError, Client
from extender.cluster.commands.dryrun import without_pod_name
from extender.cluster.commands.reader import Reader, read_each
from extender.cluster.commands.snapshot import snapshot
from extender.cluster.commands.workload_pods import members_of, pods_matching
from extender.cluster.kinds import BUDGETS, DAEMONSETS, EVENTS, NODES, OWNERS, read
from extender.model.budget import read_budget
from extender.model.daemonset import DaemonSet, read_daemonset
from extender.model.evictions import read_evictions
from extender.model.node import Node, read_node
from extender.model.pod import Pod
from extender.model.settings import Settings
from extender.model.workload import Owner, Reference
from extender.policy.engine import Engine, Record

READ_WHOLE = 200
"""A cluster of up to this many nodes is read whole if a pod waits."""
SAMPLE_NODES = 10

_OWNERS = {kind.name: kind for kind in OWNERS}


async def around(
    client: Client,
    settings: Settings,
    progress: Callable[[int], None],
    is_wanted: Callable[[DaemonSet], bool],
) -> tuple[Engine, list[str]]:
    """The policy, knowing enough to diagnose these DaemonSets; and any nodes that it sampled."""
    reader = Reader(client)
    daemonsets = read_each(read_daemonset, await reader.matching(DAEMONSETS))
    wanted = [daemonset.reference for daemonset in daemonsets if is_wanted(daemonset)]
    listed, pods = await asyncio.gather(reader.matching(NODES), _pods_of(reader, wanted))
    nodes = read_each(read_node, listed)
    records: list[Record] = [*nodes, *daemonsets, *pods]

    sample = _sample([pod for pod in pods if not (pod.node or pod.finished)])
    if sample and len(nodes) <= READ_WHOLE:
        return await snapshot(client, settings, progress), []
    if sample:
        records += await _bearing_on(reader, sample, nodes)
    if reader.refused:  # A part of the answer could pass for an all-clear.
        raise ApiError(403, f"missing RBAC rights: {reader.lacking}")

    engine, now = Engine(settings), time.time()
    for record in records:
        engine.apply(record, now, listed=True)
    engine.set_view(fresh=True, pod_version=0)
    engine.set_sampled(sample)
    return engine, sample


def _sample(waiting: list[Pod]) -> list[str]:
    """A node for each thing that the scheduler says, before a second for any."""
    turns: dict[tuple[str, str, bool], int] = {}
    ranked = []
    for pod in sorted(waiting, key=lambda pod: pod.target):
        alike = (pod.workload.key, pod.unschedulable, bool(pod.nominated))
        turns[alike] = turns.get(alike, 0) + 1
        ranked.append((turns[alike], pod.target))
    return list(dict.fromkeys(node for _, node in sorted(ranked) if node))[:SAMPLE_NODES]


async def _bearing_on(reader: Reader, sample: list[str], nodes: list[Node]) -> list[Record]:
    """The pods of these nodes, and what decides whether they may be evicted."""
    evicted = {eviction.owner for node in nodes for eviction in read_evictions(node.evictions)}
    found = await asyncio.gather(
        *(pods_matching(reader, fields=f"spec.nodeName={node}") for node in sample)
    )
    residents = [pod for some in found for pod in some]
    owners, budgets, replacements = await asyncio.gather(
        _owners(reader, {pod.workload for pod in residents} | evicted),
        reader.matching(BUDGETS),
        _pods_of(reader, evicted),
    )
    parents = await _owners(reader, {owner.parent for owner in owners if owner.parent})
    return [*owners, *parents, *read_each(read_budget, budgets), *residents, *replacements]


async def _pods_of(reader: Reader, controllers: Iterable[Reference]) -> list[Pod]:
    found = await asyncio.gather(*(members_of(reader, one) for one in controllers))
    return [pod for some in found for pod in some]


async def _owners(reader: Reader, references: Iterable[Reference]) -> list[Owner]:
    async def one(reference: Reference) -> list[Record]:
        kind, by_name = _OWNERS[reference.kind], f"metadata.name={reference.name}"
        found = await reader.matching(kind, reference.namespace, fields=by_name)
        return read_each(partial(read, kind), found)

    found = await asyncio.gather(*(one(r) for r in references if r.kind in _OWNERS))
    return [owner for some in found for owner in some if isinstance(owner, Owner)]


async def last_refusal(client: Client, daemonset: DaemonSet) -> str:
    """Why the controller last failed to create one of its pods, if any is missing."""
    if daemonset.missing <= 0:
        return ""
    query = {"fieldSelector": f"involvedObject.uid={daemonset.reference.uid},reason=FailedCreate"}
    try:
        events = (await client.get(EVENTS.path(daemonset.reference.namespace), query))["items"]
    except ApiError:
        return ""  # The finding stands without it.
    latest = max(events or [{}], key=lambda event: event.get("lastTimestamp") or "")
    return without_pod_name(latest.get("message", ""))
