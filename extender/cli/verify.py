"""`tabu-extender verify`."""

import asyncio
import signal
from typing import Annotated

import typer

from extender.cli.connection import connected
from extender.cli.terminal import Format, Output, namespace_option, progress, run, show, table
from extender.cluster.client import Client
from extender.cluster.kinds import NAMESPACES, NODES, PODS
from extender.cluster.lease import published_settings
from extender.cluster.listing import list_all
from extender.cluster.probing.conformance import DRY_RUN, Check, Conformance, pick_node
from extender.cluster.probing.probe_pods import ProbePods
from extender.cluster.probing.reach import Reach
from extender.cluster.rights import Right, needing, to_list
from extender.model.names import DEFAULT_SCHEDULER
from extender.model.node import read_node
from extender.model.reports import Report


class Verification(Report):
    scheduler: str
    passed: bool
    served: str
    """Which pods were shown to go through the extender."""
    checks: list[Check]


@connected
def verify(
    client: Client,
    scheduler_name: Annotated[
        str | None,
        typer.Option(help="The scheduler to probe. Default: the one that the extender serves."),
    ] = None,
    image: Annotated[
        str, typer.Option(help="For the probe pods, which need never start.")
    ] = "registry.k8s.io/pause:3.10",
    namespace: Annotated[
        str | None, namespace_option("Probe here, not in a scratch namespace.")
    ] = None,
    output: Output = Format.TABLE,
) -> None:
    """Check that a scheduler conforms and asks the extender, and say which pods are served.

    It creates a few short-lived pods, for which a node may pull --image, and deletes them again.
    """
    report = run(_probe(client, scheduler_name, image, namespace))
    show(report, output, lambda: _as_text(report))
    raise typer.Exit(0 if report.passed else 1)


def _as_text(report: Verification) -> list[str]:
    rows = [(check.name, check.result, check.detail) for check in report.checks]
    return [
        *table(("CHECK", "RESULT", "DETAIL"), rows),
        "",
        f"Served: {report.served}.",
        *dict.fromkeys(check.remedy for check in report.checks if check.remedy),
    ]


def _rights(namespace: str | None) -> list[Right]:
    scratch = [] if namespace else [Right(verb, NAMESPACES) for verb in ("create", "delete")]
    probing = [Right(verb, PODS, namespace or "") for verb in ("create", "deletecollection")]
    return [*to_list([NODES, PODS]), *scratch, *probing]


async def _probe(
    client: Client, asked_for: str | None, image: str, namespace: str | None
) -> Verification:
    # Like Ctrl-C, SIGTERM cancels the probe, which then cleans up.
    if task := asyncio.current_task():
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, task.cancel)
    async with client, needing(client, _rights(namespace)):
        settings = await published_settings(client)
        second = settings.second_scheduler if settings else ""
        scheduler = asked_for or second or DEFAULT_SCHEDULER
        served = f"pods that name {scheduler}"
        if scheduler == DEFAULT_SCHEDULER:
            served = "pods that name no scheduler"
        with progress(f"Probing {scheduler}"):
            nodes = [read_node(node) for node in await list_all(client, NODES)]
            node = await pick_node(client, nodes)
            pods = ProbePods(client, image, namespace)
            checks = await Conformance(client, scheduler, settings).run(pods, node, nodes)
            if settings and scheduler == second:
                reach = Reach(client, settings, image)
                checks.append(await reach.run(node.name, namespace, required=not asked_for))
                served = reach.served
    if settings and settings.dry_run:
        served = f"no pod; {DRY_RUN}"
    elif not any(check.name == "forbid-nodes" and check.result == "pass" for check in checks):
        served = f"no pod of {scheduler}"
    passed = all(check.result != "fail" for check in checks)
    return Verification(scheduler=scheduler, passed=passed, served=served, checks=checks)
