"""`tabu-extender nodes`."""

import asyncio
import time
from typing import Annotated

import typer

from extender.cli.connection import connected
from extender.cli.selection import name_of, no_such_node
from extender.cli.terminal import Failure, Format, Output, age, run, say, show, table, time_left
from extender.cluster.client import Client
from extender.cluster.commands.coverage import find_service
from extender.cluster.commands.inventory import take_inventory
from extender.cluster.commands.reader import Reader, read_each
from extender.cluster.commands.reported import reported
from extender.cluster.kinds import NODES, PODS
from extender.model.node_health import NodeHealth, Signs, health_of
from extender.model.pod import read_pod
from extender.model.reports import Report


class Nodes(Report):
    items: list[NodeHealth]
    healthy: int
    """How many of the nodes that were looked at show no trouble."""
    notes: list[str]


@connected
def nodes(
    client: Client,
    node: Annotated[
        str | None, typer.Argument(metavar="[NODE]", help="Show all that is known of this one.")
    ] = None,
    output: Output = Format.TABLE,
) -> None:
    """Say which nodes are in trouble, why, and since when. The worst come first."""
    report = run(_collect(client, node))
    show(report, output, lambda: _overview(report) if node is None else _detail(report.items[0]))
    if output is Format.TABLE:
        say(*report.notes, error=True)


async def _collect(client: Client, typed: str | None) -> Nodes:
    name = None if typed is None else name_of("node", typed)
    reader = Reader(client)
    async with client:
        inventory, service, over_cap = await asyncio.gather(
            take_inventory(reader),
            find_service(reader),
            reported(reader, "default", "reason=NodeOverCap"),
        )
        if name and name not in inventory.nodes and reader.saw(NODES):
            raise no_such_node(name, inventory.nodes)
        # No selector finds a crash loop, and all the cluster's pods are too many to read for it.
        fields = f"spec.nodeName={name}" if name else "status.phase=Pending,spec.nodeName!="
        pods = await reader.matching(PODS, fields=fields)
        if not reader.saw(NODES):
            raise Failure(f"missing RBAC rights: {reader.lacking}")

    now = time.time()
    signs = {n: Signs(node) for n, node in inventory.nodes.items() if name in (None, n)}
    for pod in read_each(read_pod, pods):
        if pod.node in signs:
            signs[pod.node].pods.append(pod)
    for event in over_cap:
        if event.involved_object.name in signs:
            signs[event.involved_object.name].over_cap = event.at, event.message
    for entry in inventory.listed(now):
        if entry.node in signs:
            signs[entry.node].listed.append(entry)
    found = [health_of(one, inventory.top, service.settings.tabu, now) for one in signs.values()]
    troubled = sorted((one for one in found if one.status != "healthy"), key=NodeHealth.order)
    notes = [service.doubt.note] if service.doubt and service.doubt.in_force is False else []
    return Nodes(
        items=found if name else troubled,
        healthy=len(found) - len(troubled),
        notes=notes + reader.notes,
    )


def _overview(report: Nodes) -> list[str]:
    if not report.items:
        return [f"No node is in trouble, of {report.healthy}."]
    rows = [(one.node, one.status, age(one.since), one.why) for one in report.items]
    return table(("NODE", "STATUS", "SINCE", "WHY"), rows)


def _detail(health: NodeHealth) -> list[str]:
    since = f", since {health.since:%Y-%m-%dT%H:%M:%SZ}" if health.since else ""
    rows = [
        (f.kind, f.subject, f.cause, age(f.since), time_left(f.until), f.evidence)
        for f in health.findings
    ]
    header = ("FINDING", "CONCERNS", "CAUSE", "SINCE", "FOR", "EVIDENCE")
    return [
        f"Node {health.node}: {health.status}{since}",
        *(["", *table(header, rows)] if rows else []),
    ]
