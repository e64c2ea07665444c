"""`tabu-extender verify`."""

import asyncio
import signal
from typing import Annotated

import typer

from extender.cli.terminal import Context, Format, Kubeconfig, Output, progress, run, show, table
from extender.cluster.client import Client
from extender.cluster.conformance import Check, Conformance
from extender.policy.reports import Report


class Verification(Report):
    scheduler: str
    passed: bool
    checks: list[Check]


def verify(
    scheduler_name: Annotated[
        str, typer.Option(help="The scheduler to probe.")
    ] = "default-scheduler",
    image: Annotated[
        str, typer.Option(help="For the probe pods, which need never start.")
    ] = "registry.k8s.io/pause:3.10",
    namespace: Annotated[
        str | None,
        typer.Option("--namespace", "-n", help="Probe here, not in a scratch namespace."),
    ] = None,
    output: Output = Format.TABLE,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Check that a scheduler places pods as the kubelet demands, and that it asks the extender."""
    checks = run(_probe(Client(kubeconfig, context), scheduler_name, image, namespace))
    passed = all(check.result != "fail" for check in checks)
    remedies = dict.fromkeys(check.remedy for check in checks if check.remedy)
    rows = [(check.name, check.result, check.detail) for check in checks]
    show(
        Verification(scheduler=scheduler_name, passed=passed, checks=checks),
        output,
        lambda: [
            *table(("CHECK", "RESULT", "DETAIL"), rows),
            "",
            *(remedies or [f"{scheduler_name} conforms and is wired to the extender."]),
        ],
    )
    raise typer.Exit(0 if passed else 1)


async def _probe(client: Client, scheduler: str, image: str, namespace: str | None) -> list[Check]:
    # Like Ctrl-C, SIGTERM cancels the probe, which then cleans up.
    if task := asyncio.current_task():
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, task.cancel)
    async with client:
        with progress(f"Probing {scheduler}"):
            return await Conformance(client, scheduler, image).run(namespace)
