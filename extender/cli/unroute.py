"""`tabu-extender unroute`."""

import re
import time
from typing import Annotated

import typer

from extender.cli.connection import connected
from extender.cli.terminal import Failure, run, say
from extender.cluster.client import ApiError, Client
from extender.cluster.commands.stranded import (
    LeftAlone,
    Object,
    hand_back,
    is_replaced,
    waiting_for,
)
from extender.cluster.kinds import LEASES, PODS
from extender.cluster.rights import Right, require
from extender.cluster.scheduler_lease import SchedulerLease
from extender.model.names import DEFAULT_SCHEDULER
from extender.model.settings import Settings

_DNS_LABEL = r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?"


@connected
def unroute(
    client: Client,
    scheduler_name: Annotated[
        str, typer.Option(help="The second scheduler, which must be down.")
    ] = "tabu-scheduler",
    lease_namespace: Annotated[
        str, typer.Option(help="Where the chart is, or was, installed.")
    ] = "kube-system",
    wait: Annotated[
        int, typer.Option(min=0, help="Seconds to wait for the scheduler to stop.")
    ] = 0,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do it. Default: only list.")] = False,
) -> None:
    """Replace the pods that wait for a dead second scheduler, so that the default one gets them."""
    run(_unroute(client, scheduler_name, lease_namespace, wait, yes))


async def _unroute(client: Client, scheduler: str, home: str, wait: int, act: bool) -> None:
    for name in (scheduler, home):
        if not re.fullmatch(_DNS_LABEL, name):
            raise Failure(f"{name!r} is not the name of a scheduler or a namespace")
    if scheduler == DEFAULT_SCHEDULER:
        raise Failure("--scheduler-name must name the second scheduler")
    settings = Settings.model_validate({"cluster": {"leaseNamespace": home}})
    async with client:
        # Beforehand, since a refusal further on would be reported pod by pod.
        verbs = ("list", "patch", "delete", "create") if act else ("list",)
        lease = Right("get", LEASES, home, scheduler)
        await require(client, [lease, *(Right(verb, PODS) for verb in verbs)])
        await _await_silence(SchedulerLease(client, settings, scheduler), wait)
        pods = await waiting_for(client, scheduler)
        done = [await _hand_back(client, pod, act) for pod in pods]
    if not pods:
        say(f"No pod waits for {scheduler}.", error=True)
    elif not act:
        say("Nothing was changed. Add --yes to do this.", error=True)
    if not all(done):
        raise Failure(f"{done.count(False)} of {len(done)} pods need your attention; see above")


async def _await_silence(lease: SchedulerLease, patience: float) -> None:
    """By then the webhook has stopped routing too, so no replacement is sent the same way."""
    deadline = time.monotonic() + patience
    while await lease.check():
        if time.monotonic() > deadline:
            raise Failure(f"{lease.scheduler} is up, so no pod is stranded")
    if lease.hidden:
        raise Failure(f"cannot tell whether {lease.scheduler} is up: {lease.error}")


async def _hand_back(client: Client, pod: Object, act: bool) -> bool:
    name = "{namespace}/{name}".format_map(pod["metadata"])
    how = "deleted, for its controller to replace" if is_replaced(pod) else "created again"
    try:
        if act:
            await hand_back(client, pod)
    except LeftAlone as reason:
        say(f"{name}: left as it is: {reason}")
    except ApiError as error:
        say(f"{name}: deleted, but could not be created again: {error}")
    else:
        say(f"{name}: {how}" if act else f"{name}: would be {how}")
        return True
    return False
