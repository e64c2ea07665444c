"""Probing a live scheduler, and its wiring to the extender, with short-lived pods."""

import asyncio
import contextlib
import secrets
import time
from collections.abc import AsyncIterator
from dataclasses import dataclass
from typing import Any, Literal

from extender.cluster.client import ApiError, Client, ClusterError
from extender.cluster.kinds import NAMESPACES, NODES, PODS
from extender.cluster.lease import find_lease, published_settings
from extender.cluster.listing import get_page, list_all
from extender.model import names
from extender.model.node import Node, read_node
from extender.model.placement import pinned_to
from extender.model.pod import Pod, read_pod
from extender.policy.objection import MESSAGES, Rule
from extender.policy.reports import Report

PATIENCE = 8.0
_NODES_TO_TRY = 5
_PROBE_LABEL = "tabu-extender/probe"


class Check(Report):
    name: str
    result: Literal["pass", "fail", "skip"]
    detail: str
    remedy: str = ""


@dataclass(frozen=True)
class _Probe:
    name: str
    node: Node
    claim: str
    """What passing shows."""
    spec: dict[str, Any]
    cpu: str = "0"


class Conformance:
    def __init__(self, client: Client, scheduler: str, image: str) -> None:
        self._client = client
        self._scheduler = scheduler
        self._image = image

    async def run(self, namespace: str | None) -> list[Check]:
        """In a scratch namespace, unless one is given."""
        nodes = [read_node(node) for node in await list_all(self._client, NODES)]
        node = await self._pick(nodes)
        tolerant = {"tolerations": [{"operator": "Exists"}]}
        nowhere = tolerant | {"nodeSelector": {_PROBE_LABEL: "no-such-node"}}
        too_much = f"{node.allocatable.get('cpu', 0) + 1}m"
        probes = [
            _Probe("pinned", node, "a daemon-style pod lands on its node", tolerant),
            _Probe("selector", node, "a selector that does not match is respected", nowhere),
            _Probe("resources", node, "a pod larger than the node is kept off", tolerant, too_much),
            _Probe("forbid-nodes", node, "the scheduler asks the extender", tolerant),
        ]
        skipped = []
        # The not-ready and unreachable NoExecute taints are tolerated by default.
        tainted = [n for n in nodes if any(taint.effect == "NoSchedule" for taint in n.taints)]
        if tainted:
            probes.append(_Probe("taint", tainted[0], "an untolerated taint is respected", {}))
        else:
            skipped.append(Check(name="taint", result="skip", detail="no node has a taint to try"))

        async with self._scratch(namespace) as (home, run_id):
            outcomes = await self._launch(probes, home, run_id)
        checks = [await self._judge(probe, outcomes.get(probe.name)) for probe in probes]
        settings = await published_settings(self._client)
        if settings and self._scheduler not in (served := settings.daemons.schedulers):
            for check in checks:
                if check.result == "fail":
                    check.remedy = f"The extender serves {', '.join(served)}; see --scheduler-name."
        return checks + skipped

    async def _pick(self, nodes: list[Node]) -> Node:
        """A node with a pod slot to spare, untainted if possible."""
        for node in sorted(nodes, key=lambda node: len(node.taints))[:_NODES_TO_TRY]:
            selector = f"spec.nodeName={node.name},status.phase!=Failed,status.phase!=Succeeded"
            page = await get_page(
                self._client, PODS, {"fieldSelector": selector, "resourceVersion": 0}
            )
            if len(page.items or ()) + 2 <= node.allocatable.get("pods", 0):
                return node
        raise ClusterError("found no node with two free pod slots to probe with")

    @contextlib.asynccontextmanager
    async def _scratch(self, given: str | None) -> AsyncIterator[tuple[str, str]]:
        run_id = secrets.token_hex(3)
        home = given or f"{names.APP}-verify-{run_id}"
        try:
            if not given:
                # An empty selector, so that a cluster-wide default does not move the probes.
                marks = {"scheduler.alpha.kubernetes.io/node-selector": ""}
                scratch = {"metadata": {"name": home, "annotations": marks}}
                await self._client.request("POST", NAMESPACES.path(), None, scratch, timeout=5)
            yield home, run_id
        finally:
            mine = {"labelSelector": f"{_PROBE_LABEL}={run_id}", "gracePeriodSeconds": "0"}
            if given:
                await self._client.request("DELETE", PODS.path(home), mine, timeout=5)
            else:
                with contextlib.suppress(ApiError):  # The namespace takes them with it anyway.
                    await self._client.request("DELETE", PODS.path(home), mine, timeout=5)
                await self._delete_namespace(home)

    async def _delete_namespace(self, name: str) -> None:
        try:
            await self._client.request("DELETE", NAMESPACES.path(name=name), timeout=5)
        except ApiError as error:
            if error.status != 404:
                raise ClusterError(
                    f"could not create or remove namespace {name}: {error}"
                ) from None

    async def _launch(self, probes: list[_Probe], home: str, run_id: str) -> dict[str, Pod]:
        """By probe, each pod that the scheduler has bound or given up on."""
        deadline = time.monotonic() + PATIENCE
        for probe in probes:
            await self._create(home, self._manifest(probe, run_id), deadline)
        decided: dict[str, Pod] = {}
        # The pinned pod gets all the time there is, in case it met a passing refusal.
        while (
            len(decided) < len(probes) or not decided["pinned"].node
        ) and time.monotonic() < deadline:
            await asyncio.sleep(0.2)
            page = await get_page(
                self._client, PODS, {"labelSelector": f"{_PROBE_LABEL}={run_id}"}, home
            )
            for pod in map(read_pod, page.items or ()):
                name = pod.name.removeprefix(f"verify-{run_id}-")
                if pod.node or pod.unschedulable:
                    decided[name] = pod
        return decided

    async def _create(self, home: str, manifest: dict[str, Any], deadline: float) -> None:
        while True:
            try:
                await self._client.request("POST", PODS.path(home), None, manifest, timeout=5)
                return
            except ApiError as error:
                # A new namespace takes a moment to get its default service account.
                if "serviceaccount" not in str(error) or time.monotonic() > deadline:
                    raise
                await asyncio.sleep(0.1)

    def _manifest(self, probe: _Probe, run_id: str) -> dict[str, Any]:
        marks = {names.FORBID_NODES: probe.node.name} if probe.name == "forbid-nodes" else {}
        container = {
            "name": "probe",
            "image": self._image,
            "resources": {"requests": {"cpu": probe.cpu}},
            "securityContext": {
                "allowPrivilegeEscalation": False,
                "capabilities": {"drop": ["ALL"]},
                "runAsNonRoot": True,
                "runAsUser": 65535,
                "seccompProfile": {"type": "RuntimeDefault"},
            },
        }
        return {
            "metadata": {
                "name": f"verify-{run_id}-{probe.name}",
                "labels": {_PROBE_LABEL: run_id},
                "annotations": marks,
            },
            "spec": {
                "schedulerName": self._scheduler,
                "affinity": {"nodeAffinity": pinned_to(probe.node.name)},
                "containers": [container],
                "automountServiceAccountToken": False,
                "activeDeadlineSeconds": 60,
                "terminationGracePeriodSeconds": 0,
                **probe.spec,
            },
        }

    async def _judge(self, probe: _Probe, pod: Pod | None) -> Check:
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
            if pod.node != probe.node.name:
                return failed(f"it went to {pod.node}, not {probe.node.name}", nonconforming)
        elif probe.name == "forbid-nodes":
            if pod.node:
                return failed(*await self._why_unwired())
            if MESSAGES[Rule.FORBID_NODES] not in pod.unschedulable:
                return failed(
                    f"it was refused, but not by the extender: {pod.unschedulable}",
                    "Mend what the scheduler names, and run this again.",
                )
        elif pod.node:
            return failed(f"it was bound to {pod.node}, where it cannot run", nonconforming)
        return Check(name=probe.name, result="pass", detail=probe.claim)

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
