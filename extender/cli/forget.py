"""`tabu-extender forget`."""

import math
import time
from dataclasses import replace
from functools import partial
from typing import Annotated

import typer

from extender.cli.connection import connected
from extender.cli.selection import NodeOption, Selection, WorkloadOption, short
from extender.cli.terminal import Failure, Format, Output, namespace_option, run, say, show
from extender.cluster.client import ApiError, Client
from extender.cluster.commands.carriers import ATTEMPTS, CARRIERS, edit_forbidden
from extender.cluster.commands.inventory import Inventory, Listed, take_inventory
from extender.cluster.commands.reader import Reader
from extender.cluster.kinds import NODES
from extender.cluster.listing import get_one
from extender.cluster.rights import PATCH_NODES, Right, needing, require
from extender.cluster.writes import write_node_memory
from extender.model.memory import NewerMemory, UnreadableMemory, read_memory, write_memory
from extender.model.names import FORBID_NODES
from extender.model.node import Node, read_node
from extender.model.nodelist_edits import without_expiring
from extender.model.objection import Cause
from extender.model.reports import Report, count, some
from extender.model.workload import Reference


class Change(Report):
    object: str
    namespace: str | None = None
    result: str


class Forgotten(Report):
    items: list[Change]
    notes: list[str]


@connected
def forget(
    client: Client,
    node: NodeOption = None,
    workload: WorkloadOption = None,
    namespace: Annotated[
        str | None,
        namespace_option("Only this namespace; with --workload, the context's."),
    ] = None,
    everything: Annotated[bool, typer.Option("--all", help="Every tabu on every node.")] = False,
    output: Output = Format.TABLE,
) -> None:
    """Clear learned tabus, on every replica, and what `ban` has set. Waiting pods are tried again.

    An entry of forbid-nodes that has no end is left alone, and so is avoid-nodes.
    """
    report = Forgotten(items=[], notes=[])
    try:
        run(_forget(client, Selection(node, namespace, workload), everything, report))
    except typer.Exit:
        if report.items:  # What was done before the failure.
            _show(report, output)
        raise
    _show(report, output)


def _show(report: Forgotten, output: Format) -> None:
    lines = [
        f"{c.object}{f' in {c.namespace}' if c.namespace else ''}: {c.result}" for c in report.items
    ]
    show(report, output, lambda: lines)
    if output is Format.TABLE:
        say(*report.notes, error=True)


async def _forget(client: Client, selection: Selection, everything: bool, done: Forgotten) -> None:
    if not everything and selection == Selection(None, None, None):
        raise Failure("say what to forget: --node, --workload, --namespace or --all")
    reader = Reader(client)
    async with client:
        if selection.workload is not None and selection.namespace is None:
            selection = replace(selection, namespace=client.namespace)
        inventory, now = await take_inventory(reader, selection.namespace or ""), time.time()
        nodes = selection.nodes(inventory, reader, now)
        bans = _bans(selection.listed(inventory, nodes, now), done.notes)
        if not (bans or reader.saw(NODES)):
            await require(client, [*sorted(reader.refused, key=str), PATCH_NODES])
        patches = [Right("patch", CARRIERS[c.kind], c.namespace, c.name) for c in bans]
        async with needing(client, [*patches, PATCH_NODES] if inventory.nodes else patches):
            for carrier, banned in bans.items():
                await edit_forbidden(client, carrier, partial(without_expiring, nodes=banned))
                result = f"no longer kept off {some(sorted(banned))}"
                home = carrier.namespace or None
                done.items.append(Change(object=short(carrier), namespace=home, result=result))
            for node in filter(None, map(inventory.nodes.get, nodes)):
                if result := await _forget_on(client, inventory, node, selection):
                    done.items.append(Change(object=short(node.reference), result=result))
    if not done.items:
        where = f" in namespace {selection.namespace}" if selection.namespace else ""
        done.notes.insert(0, f"No stored tabu matches{where}.")
    done.notes += reader.notes


def _bans(entries: list[Listed], notes: list[str]) -> dict[Reference, set[str]]:
    """The nodes that each object is kept off for a time. What has no end only gets a note."""
    bans: dict[Reference, set[str]] = {}
    lasting: dict[Reference, list[str]] = {}
    for carrier, rule, node, listing in entries:
        if rule is Cause.FORBID_NODES and listing.until == math.inf:
            lasting.setdefault(carrier, []).append(node)
        elif rule is Cause.FORBID_NODES:
            bans.setdefault(carrier, set()).add(node)
    notes += [
        f"{carrier} still forbids {some(nodes)}, with no end; edit its {FORBID_NODES} annotation."
        for carrier, nodes in lasting.items()
    ]
    return bans


async def _forget_on(client: Client, inventory: Inventory, node: Node, selection: Selection) -> str:
    """What was done, if anything."""
    for _ in range(ATTEMPTS):
        try:
            tabus = read_memory(node.memory)
            kept = [tabu for tabu in tabus if not selection.matches(inventory, tabu.subject)]
            if len(kept) == len(tabus):
                return ""
            done = f"forgot {count(len(tabus) - len(kept), 'tabu')}"
        except UnreadableMemory as error:
            if isinstance(error, NewerMemory) or not selection.takes_whole_nodes:
                return f"left as it is: {error}"
            kept, done = [], "removed an unreadable memory"
        try:
            await write_node_memory(client, node, write_memory(kept), timeout=10)
            return done
        except ApiError as error:
            if error.status == 404:
                return ""
            if error.status != 409:
                raise
            node = read_node(await get_one(client, NODES, "", node.name))
    raise Failure(f"node {node.name} keeps changing; try again")
