"""The short-lived pods with which `verify` asks a scheduler what it would do."""

import asyncio
import contextlib
import secrets
import time
from collections.abc import AsyncIterator
from dataclasses import dataclass
from typing import Any

import orjson

from extender.cluster.client import ApiError, Client, ClusterError
from extender.cluster.kinds import NAMESPACES, PODS
from extender.cluster.listing import get_page
from extender.model import names
from extender.model.placement import pinned_to
from extender.model.pod import Pod, read_pod

PATIENCE = 8.0
PROBE_LABEL = "tabu-extender/probe"
TOLERANT = {"tolerations": [{"operator": "Exists"}]}


@dataclass(frozen=True)
class Probe:
    name: str
    node: str
    """The only one that it can go to."""
    spec: dict[str, Any]
    cpu: str = "0"
    forbidden: bool = False
    """Its annotation forbids it that node."""


class ProbePods:
    def __init__(self, client: Client, image: str, namespace: str | None) -> None:
        """In a scratch namespace, unless one is given."""
        self._client = client
        self._image = image
        self._run = secrets.token_hex(3)
        self._scratch = not namespace
        self._mine = {"labelSelector": f"{PROBE_LABEL}={self._run}"}
        self.namespace = namespace or f"{names.APP}-verify-{self._run}"

    @contextlib.asynccontextmanager
    async def session(self) -> AsyncIterator["ProbePods"]:
        """Leaves nothing behind, however it ends."""
        try:
            if self._scratch:
                # An empty selector, so that a cluster-wide default does not move the probes.
                marks = {"scheduler.alpha.kubernetes.io/node-selector": ""}
                scratch = {"metadata": {"name": self.namespace, "annotations": marks}}
                await self._client.request("POST", NAMESPACES.path(), None, scratch, timeout=5)
            yield self
        finally:
            if self._scratch:
                with contextlib.suppress(ApiError):  # The namespace takes them with it anyway.
                    await self._delete_pods()
                await self._delete_namespace()
            else:
                await self._delete_pods()

    async def launch(self, probes: list[Probe], must_bind: str = "") -> dict[str, Pod]:
        """By probe, each pod that its scheduler has bound or given up on.

        The probe `must_bind` gets all the time there is, in case it met a passing refusal.
        """
        deadline = time.monotonic() + PATIENCE
        for probe in probes:
            await self._create(probe)
        decided: dict[str, Pod] = {}
        while time.monotonic() < deadline and (
            len(decided) < len(probes) or (must_bind and not decided[must_bind].node)
        ):
            await asyncio.sleep(0.2)
            page = await get_page(self._client, PODS, self._mine, self.namespace)
            for pod in map(read_pod, page.items or ()):
                if pod.node or pod.unschedulable:
                    decided[pod.name.removeprefix(f"verify-{self._run}-")] = pod
        return decided

    async def scheduler_for(self, probe: Probe) -> str:
        """The one that admission would give this pod. Creates nothing."""
        return str(orjson.loads(await self._create(probe, dryRun="All"))["spec"]["schedulerName"])

    async def _create(self, probe: Probe, **query: str) -> bytes:
        deadline = time.monotonic() + PATIENCE
        path, manifest = PODS.path(self.namespace), self._manifest(probe)
        while True:
            try:
                return await self._client.request("POST", path, query, manifest, timeout=5)
            except ApiError as error:
                # A new namespace takes a moment to get its default service account.
                if "serviceaccount" not in str(error) or time.monotonic() > deadline:
                    raise
                await asyncio.sleep(0.1)

    async def _delete_pods(self) -> None:
        query = self._mine | {"gracePeriodSeconds": "0"}
        await self._client.request("DELETE", PODS.path(self.namespace), query, timeout=5)

    async def _delete_namespace(self) -> None:
        try:
            await self._client.request("DELETE", NAMESPACES.path(name=self.namespace), timeout=5)
        except ApiError as error:
            if error.status != 404:
                raise ClusterError(
                    f"could not create or remove namespace {self.namespace}: {error}"
                ) from None

    def _manifest(self, probe: Probe) -> dict[str, Any]:
        marks = {names.FORBID_NODES: probe.node} if probe.forbidden else {}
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
                "name": f"verify-{self._run}-{probe.name}",
                "labels": {PROBE_LABEL: self._run},
                "annotations": marks,
            },
            "spec": {
                "affinity": {"nodeAffinity": pinned_to(probe.node)},
                "containers": [container],
                "automountServiceAccountToken": False,
                "activeDeadlineSeconds": 60,
                "terminationGracePeriodSeconds": 0,
                **probe.spec,
            },
        }
