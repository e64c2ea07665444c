"""Which pods reach the second scheduler, proved with one that does not name it."""

import asyncio
import time
from typing import Literal

from extender.cluster.client import ApiError, Client
from extender.cluster.commands.installation import Routes, find_routes
from extender.cluster.kinds import NAMESPACES
from extender.cluster.listing import list_all
from extender.cluster.probing.conformance import DRY_RUN, Check
from extender.cluster.probing.probe_pods import TOLERANT, Probe, ProbePods
from extender.cluster.scheduler_lease import SILENCE, why_down
from extender.model.names import DEFAULT_SCHEDULER
from extender.model.settings import Settings

_SET_ROUTES = "Name the namespaces to serve in the chart's policies.routeNamespaces."
_UNREACHED = (
    "Check that the extender's pods are Ready, that the control plane can reach their webhook "
    "port, and that the webhook's caBundle is that of their certificate."
)


def _check(result: Literal["pass", "fail", "skip"], detail: str, remedy: str = "") -> Check:
    return Check(name="unedited", result=result, detail=detail, remedy=remedy)


class Reach:
    def __init__(self, client: Client, settings: Settings, image: str) -> None:
        self._client = client
        self._settings = settings
        self._image = image
        self._scheduler = settings.second_scheduler
        self.served = f"pods that name {self._scheduler}"

    async def run(self, node: str, namespace: str | None, required: bool) -> Check:
        """Unless routing is `required`, an installation that has none is no failure."""
        if self._settings.dry_run:
            return _check("skip", DRY_RUN)
        try:
            routes = await find_routes(self._client)
        except ApiError as error:
            if error.status != 403:
                raise
            return _check("skip", "you may not read the MutatingWebhookConfiguration")
        if routes is None:
            detail = "no webhook routes pods, so unedited ones never reach the extender"
            return _check("fail", detail, _SET_ROUTES) if required else _check("skip", detail)
        if namespace and namespace not in routes:
            return _check("fail", f"only pods in {routes} are routed", _SET_ROUTES)
        if routes.only and not (namespace := namespace or await self._first_existing(routes)):
            return _check("fail", f"there is no {routes}", _SET_ROUTES)

        async with ProbePods(self._client, self._image, namespace).session() as pods:
            # The annotation makes it a troubled pod, and keeps it from ever running.
            check = await self._prove(pods, Probe("unedited", node, TOLERANT, forbidden=True))
        if check.result == "pass":
            troubled = self._settings.routing.pods == "troubled"
            which = " that a tabu, a suspect node or an annotation bears on" if troubled else ""
            self.served = f"new pods in {routes}{which}, and {self.served}"
        return check

    async def _first_existing(self, routes: Routes) -> str | None:
        existing = await list_all(self._client, NAMESPACES, selector="status.phase=Active")
        names = {namespace.metadata.name for namespace in existing}
        return next((name for name in routes.only if name in names), None)

    async def _prove(self, pods: ProbePods, probe: Probe) -> Check:
        # A replica that has just started routes nothing until it has seen the Lease renewed.
        deadline = time.monotonic() + SILENCE
        while (scheduler := await pods.scheduler_for(probe)) != self._scheduler:
            if time.monotonic() > deadline:
                left = f"a pod that names no scheduler is left to {scheduler}"
                if scheduler != DEFAULT_SCHEDULER:
                    return _check("fail", f"{left}, which another webhook or policy gives it")
                if cause := await why_down(self._client, self._settings, self._scheduler):
                    return _check("fail", f"{left}: {cause}", "See the kube-scheduler container.")
                return _check("fail", f"{left}: the webhook does not answer", _UNREACHED)
            await asyncio.sleep(0.25)
        pod = (await pods.launch([probe])).get(probe.name)
        if pod is None:
            return _check("fail", f"it was routed, but {self._scheduler} did not answer")
        if pod.scheduler != self._scheduler:
            return _check("fail", "the webhook answers only some calls", _UNREACHED)
        if pod.node:
            return _check("fail", "it was routed, but went to a forbidden node")
        return _check("pass", f"a pod that names no scheduler is routed to {self._scheduler}")
