"""`tabu-extender list`."""

import math
import time
from datetime import datetime
from typing import Literal

from extender.cli.connection import connected
from extender.cli.selection import NodeOption, Selection, WorkloadOption, short
from extender.cli.terminal import (
    AllNamespaces,
    Failure,
    Format,
    OnlyNamespace,
    Output,
    run,
    say,
    show,
    table,
    time_left,
)
from extender.cluster.client import Client
from extender.cluster.commands.carriers import WORKLOADS
from extender.cluster.commands.inventory import Inventory, Listed, take_inventory
from extender.cluster.commands.reader import Reader
from extender.cluster.kinds import NODES
from extender.model.memory import Tabu, UnreadableMemory, moment, read_memory
from extender.model.objection import Cause
from extender.model.reports import Report
from extender.model.workload import Workload

ONLY_IN_THE_SERVICE = (
    "Avoidance after API evictions, trials and pacing are known only to the running service; "
    "see the workload's Events."
)


class Entry(Report):
    node: str
    namespace: str | None
    workload: str
    rule: Cause
    cause: str
    repeats: int
    state: Literal["forbidden", "avoided"]
    until: datetime | None
    """None only for an entry of a node list that has no end."""
    reason: str


class Tabus(Report):
    items: list[Entry]
    notes: list[str]


@connected
def list_tabus(
    client: Client,
    node: NodeOption = None,
    workload: WorkloadOption = None,
    namespace: OnlyNamespace = None,
    _all: AllNamespaces = False,
    output: Output = Format.TABLE,
) -> None:
    """Show the tabus that nodes remember, and those that `ban` or an annotation has set."""
    report = run(_collect(client, Selection(node, namespace, workload)))
    show(report, output, lambda: _table(report.items) if report.items else [])
    if output is Format.TABLE:
        say(*([] if report.items else ["No tabus found."]), *report.notes, error=True)


def _table(entries: list[Entry]) -> list[str]:
    header = ("NODE", "NAMESPACE", "WORKLOAD", "CAUSE", "REPEATS", "STATE", "FOR", "REASON")
    rows = [
        (
            e.node,
            e.namespace or "*",
            e.workload,
            e.cause,
            str(e.repeats),
            e.state,
            time_left(e.until) if e.until else "ever",
            e.reason,
        )
        for e in entries
    ]
    width = None if any(entry.reason for entry in entries) else -1
    return table(header[:width], [row[:width] for row in rows])


async def _collect(client: Client, selection: Selection) -> Tabus:
    reader, namespace = Reader(client), selection.namespace or ""
    async with client:
        inventory = await take_inventory(reader, namespace)
    if not (reader.saw(NODES) or (namespace and any(reader.saw(k, namespace) for k in WORKLOADS))):
        raise Failure(f"missing RBAC rights: {reader.lacking}")
    now = time.time()
    nodes = selection.nodes(inventory, reader, now)
    items = [_listed(entry) for entry in selection.listed(inventory, nodes, now)]
    notes = [
        f"Ignored on {carrier}: {problem}"
        for carrier, lists in inventory.lists.items()
        if selection.matches(inventory, carrier)
        for problem in lists.problems
    ]
    for node in filter(None, map(inventory.nodes.get, nodes)):
        try:
            items += [
                _learned(inventory, node.name, tabu, now)
                for tabu in read_memory(node.memory)
                if now < max(tabu.forbidden_until, tabu.avoided_until)
                and selection.matches(inventory, tabu.subject)
            ]
        except UnreadableMemory as error:
            notes.append(f"{node.reference}: its memory cannot be read: {error}")
    items.sort(key=lambda entry: entry.node)
    return Tabus(items=items, notes=[*notes, *reader.notes, ONLY_IN_THE_SERVICE])


def _learned(inventory: Inventory, node: str, tabu: Tabu, now: float) -> Entry:
    subject, forbidden = tabu.subject, now < tabu.forbidden_until
    return Entry(
        node=node,
        namespace=subject.namespace or None,
        workload=short(inventory.top(subject)) if isinstance(subject, Workload) else tabu.whom,
        rule=Cause.BAN if forbidden and tabu.kind is Cause.REJECTED else tabu.kind,
        cause=tabu.cause,
        repeats=tabu.repeats,
        state="forbidden" if forbidden else "avoided",
        until=moment(tabu.forbidden_until if forbidden else tabu.avoided_until),
        reason=tabu.evidence,
    )


def _listed(entry: Listed) -> Entry:
    carrier, until = entry.carrier, entry.listing.until
    return Entry(
        node=entry.node,
        namespace=carrier.namespace or carrier.name,
        workload=short(carrier) if carrier.namespace else "*",
        rule=entry.rule,
        cause=entry.rule,
        repeats=0,
        state="forbidden" if entry.rule is Cause.FORBID_NODES else "avoided",
        until=None if until == math.inf else moment(until),
        reason=entry.listing.reason,
    )
