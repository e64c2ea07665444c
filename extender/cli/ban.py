"""`tabu-extender ban`."""

import math
import time
from datetime import datetime
from functools import partial
from typing import Annotated

import typer

from extender.cli.connection import connected
from extender.cli.selection import find, name_of, no_such_node, short
from extender.cli.terminal import Failure, Format, Output, namespace_option, run, say, show
from extender.cluster.client import Client
from extender.cluster.commands.carriers import CARRIERS, WORKLOADS, edit_forbidden, reference_to
from extender.cluster.commands.coverage import find_service, of_new_pods
from extender.cluster.commands.reader import Reader
from extender.cluster.commands.workload_pods import scheduler_of
from extender.cluster.kinds import NODES, Kind
from extender.cluster.listing import get_one
from extender.cluster.rights import Right, require
from extender.model import wire
from extender.model.duration import read_duration
from extender.model.memory import moment
from extender.model.names import DEFAULT_SCHEDULER
from extender.model.nodelist_edits import with_entry
from extender.model.nodelists import MAX_REASON, Listing, lists_in, read_item
from extender.model.reports import Report
from extender.model.workload import Reference, parent_of

LONGEST = 365 * 86400

_NODE_NAMES = Kind("v1", "Node", wire.Object)


class Ban(Report):
    node: str
    namespace: str
    workload: str
    until: datetime
    reason: str
    in_force: bool | None
    notes: list[str]


@connected
def ban(
    client: Client,
    node: Annotated[str, typer.Argument(metavar="NODE")],
    duration: Annotated[str, typer.Option("--for", help="How long: 30m, 2h, 7d.")],
    workload: Annotated[
        str | None, typer.Option("--workload", help="Whose pods: NAME or KIND/NAME.")
    ] = None,
    namespace: Annotated[
        str | None,
        namespace_option("The workload's; with no --workload, ban all of its pods."),
    ] = None,
    reason: Annotated[str, typer.Option(help="Shown by `list` and `explain`.")] = "",
    output: Output = Format.TABLE,
) -> None:
    """Keep a workload's or a namespace's new pods off a node for a time. `forget` undoes it.

    Pods that are on the node stay there. To keep every pod off it, use `kubectl cordon`.
    """
    report = run(_ban(client, node, duration, workload, namespace, reason))
    whom = f"{report.workload} in" if workload else "every workload in"
    line = (
        f"Banned new pods of {whom} namespace {report.namespace} from node {report.node} "
        f"until {report.until:%Y-%m-%dT%H:%M:%SZ}."
    )
    show(report, output, lambda: [line])
    if output is Format.TABLE:
        say(*report.notes, error=True)


async def _ban(
    client: Client,
    typed: str,
    duration: str,
    workload: str | None,
    namespace: str | None,
    reason: str,
) -> Ban:
    if workload is None and namespace is None:
        raise Failure("say whose pods to keep off the node: --workload or --namespace")
    node, seconds = _check(typed, duration, reason)
    reader = Reader(client)
    async with client:
        namespace = namespace or client.namespace
        carrier = await _carrier(reader, namespace, workload, node)
        notes = await _check_node(reader, node)
        now = time.time()
        listing = Listing(reason, math.ceil(now + seconds))
        await edit_forbidden(
            client, carrier, partial(with_entry, node=node, listing=listing, now=now)
        )
        scheduler = await scheduler_of(client, carrier) if workload else DEFAULT_SCHEDULER
        coverage = await of_new_pods(reader, await find_service(reader), namespace, scheduler)
    if not coverage.in_force:
        notes.append(coverage.note)
    return Ban(
        node=node,
        namespace=namespace,
        workload=short(carrier) if workload else "*",
        until=moment(listing.until),
        reason=reason,
        in_force=coverage.in_force,
        notes=notes,
    )


def _check(typed: str, duration: str, reason: str) -> tuple[str, float]:
    try:
        node, _ = read_item(name_of("node", typed))
        seconds = read_duration(duration.lower())
        reason.encode()
    except UnicodeError:
        raise Failure("--reason is not UTF-8 text") from None
    except ValueError as error:
        raise Failure(str(error)) from None
    if not 1 <= seconds <= LONGEST:
        raise Failure("--for must be from 1s to 365d; for longer, use node affinity")
    if len(reason) > MAX_REASON:
        raise Failure(f"--reason has {len(reason)} characters, but the limit is {MAX_REASON}")
    return node, seconds


async def _carrier(reader: Reader, namespace: str, workload: str | None, node: str) -> Reference:
    if workload is not None:
        kind, metadata = await find(reader, WORKLOADS, namespace, workload, to=["patch"])
    else:
        kind = CARRIERS["Namespace"]
        await require(reader.client, [Right(v, kind, "", namespace) for v in ("get", "patch")])
        metadata = (await get_one(reader.client, kind, "", namespace)).metadata
    carrier = reference_to(kind, metadata)
    if (parent := parent_of(carrier, metadata)) and parent.kind == "Deployment":
        raise Failure(f"{carrier} takes its node lists from {short(parent)}; ban that instead")
    lists = lists_in(metadata.annotations)
    if lists and node in lists.forbid and lists.forbid[node].until == math.inf:
        raise Failure(f"{carrier} already forbids node {node}, with no end")
    return carrier


async def _check_node(reader: Reader, name: str) -> list[str]:
    """A mistyped name would leave the real node open."""
    if await reader.one(_NODE_NAMES, "", name):
        return []
    if not reader.saw(NODES):
        return [f"You may not read nodes, so the name {name} was not checked."]
    raise no_such_node(name, (node.metadata.name for node in await reader.all(_NODE_NAMES)))
