"""Probing a live scheduler, and its wiring to the extender, with short-lived pods."""

import asyncio
import time
from typing import Literal

from extender.cluster.client import ApiError, Client, ClusterError
from extender.cluster.commands.installation import minor_versions
from extender.cluster.kinds import PODS
from extender.cluster.lease import find_lease
from extender.cluster.listing import get_page
from extender.cluster.probing.probe_pods import PATIENCE, PROBE_LABEL, TOLERANT, Probe, ProbePods
from extender.model.node import Node
from extender.model.objection import MESSAGES, Cause
from extender.model.pod import Pod
from extender.model.reports import Report
from extender.model.settings import Settings

DRY_RUN = "dryRun is on, so the extender changes nothing"
_NODES_TO_TRY = 5
_CLAIMS = {
    "pinned": "a daemon-style pod lands on its node",
    "selector": "a selector that does not match is respected",
    "resources": "a pod larger than the node is kept off",
    "forbid-nodes": "the scheduler asks the extender",
    "taint": "an untolerated taint is respected",
}


class Check(Report):
    name: str
    result: Literal["pass", "fail", "skip"]
    detail: str
    remedy: str = ""


async def pick_node(client: Client, nodes: list[Node]) -> Node:
    """A node with a pod slot to spare, untainted if possible."""
    for node in sorted(nodes, key=lambda node: len(node.taints))[:_NODES_TO_TRY]:
        selector = f"spec.nodeName={node.name},status.phase!=Failed,status.phase!=Succeeded"
        page = await get_page(client, PODS, {"fieldSelector": selector, "resourceVersion": 0})
        if len(page.items or ()) + 2 <= node.allocatable.get("pods", 0):
            return node
    raise ClusterError("found no node with two free pod slots to probe with")


class Conformance:
    def __init__(self, client: Client, scheduler: str, settings: Settings | None) -> None:
        """The settings are the running service's, if they could be found."""
        self._client = client
        self._scheduler = scheduler
        self._settings = settings
        self._dry_run = bool(settings and settings.dry_run)

    async def run(self, pods: ProbePods, node: Node, nodes: list[Node]) -> list[Check]:
        named = {"schedulerName": self._scheduler}
        tolerant = named | TOLERANT
        nowhere = tolerant | {"nodeSelector": {PROBE_LABEL: "no-such-node"}}
        probes = [
            Probe("pinned", node.name, tolerant),
            Probe("selector", node.name, nowhere),
            Probe("resources", node.name, tolerant, f"{node.allocatable.get('cpu', 0) + 1}m"),
            Probe("forbid-nodes", node.name, tolerant, forbidden=True),
        ]
        skipped = []
        # The not-ready and unreachable NoExecute taints are tolerated by default.
        tainted = [n for n in nodes if any(taint.effect == "NoSchedule" for taint in n.taints)]
        if tainted:
            probes.append(Probe("taint", tainted[0].name, named))
        else:
            skipped.append(Check(name="taint", result="skip", detail="no node has a taint to try"))

        async with pods.session():
            outcomes = await pods.launch(probes, must_bind="pinned")
        checks = [await self._judge(probe, outcomes.get(probe.name)) for probe in probes]
        if self._settings and self._scheduler not in (served := self._settings.daemons.schedulers):
            for check in checks:
                if check.result == "fail":
                    check.remedy = f"The extender serves {', '.join(served)}; see --scheduler-name."
        return checks + skipped + await self._skew()

    async def _skew(self) -> list[Check]:
        """Kubernetes supports a scheduler of the API server's minor version, or the one before."""
        if not self._settings or self._scheduler != self._settings.second_scheduler:
            return []
        if not (versions := await minor_versions(self._client, self._settings)):
            return []
        ours, servers = versions
        detail = f"kube-scheduler is 1.{ours} and the API server 1.{servers}"
        if servers - ours in (0, 1):
            return [Check(name="version", result="pass", detail=detail)]
        remedy = f"Run `helm upgrade`, or give kube-scheduler's image a v1.{servers} tag."
        return [Check(name="version", result="fail", detail=detail, remedy=remedy)]

    async def _judge(self, probe: Probe, pod: Pod | None) -> Check:
        def failed(detail: str, remedy: str) -> Check:
            return Check(name=probe.name, result="fail", detail=detail, remedy=remedy)

        nonconforming = "Enable the scheduler's default filter plugins; the kubelet will insist."
        if pod is None:
            return failed(
                f"no scheduler named {self._scheduler} answered in {PATIENCE:g} s",
                "Check that the scheduler runs, and that --scheduler-name is one of its profiles.",
            )
        if probe.name == "pinned":
            if not pod.node:
                return failed(
                    f"it was refused: {pod.unschedulable}", "Mend what the scheduler names."
                )
            if pod.node != probe.node:
                return failed(f"it went to {pod.node}, not {probe.node}", nonconforming)
        elif probe.name == "forbid-nodes":
            if pod.node and self._dry_run:
                return Check(name=probe.name, result="skip", detail=DRY_RUN)
            if pod.node:
                return failed(*await self._why_unwired())
            if MESSAGES[Cause.FORBID_NODES] not in pod.unschedulable:
                return failed(
                    f"it was refused, but not by the extender: {pod.unschedulable}",
                    "Mend what the scheduler names, and run this again.",
                )
        elif pod.node:
            return failed(f"it was bound to {pod.node}, where it cannot run", nonconforming)
        return Check(name=probe.name, result="pass", detail=_CLAIMS[probe.name])

    async def _why_unwired(self) -> tuple[str, str]:
        went = "the pod went to a forbidden node"
        wire = (
            "Give the scheduler the `extenders` block from `tabu-extender scheduler-config`, with "
            "the extender's URL, and check that the replica beside it is up."
        )
        try:
            alive = await self._is_renewing()
        except ApiError:
            return f"{went}: the extender is not running, or not configured", wire
        if alive:
            return (
                f"{went}: an extender runs, but {self._scheduler} is not configured to call it",
                wire,
            )
        return f"{went}: the extender is not running", "Install it, or see why its pods are down."

    async def _is_renewing(self) -> bool:
        """Whether the Lease is held now. A process killed a moment ago leaves it looking fresh."""
        first = await find_lease(self._client)
        if first is None or not first["spec"].get("holderIdentity"):
            return False
        deadline = time.monotonic() + min(first["spec"]["leaseDurationSeconds"] / 3, 7)
        while time.monotonic() < deadline:
            await asyncio.sleep(0.25)
            if await find_lease(self._client) != first:
                return True
        return False
