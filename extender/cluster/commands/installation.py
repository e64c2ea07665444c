"""What the chart has put in the cluster, as far as `verify` needs to know."""

import re
from dataclasses import dataclass
from typing import Any

from extender.cluster.client import ApiError, Client
from extender.model.names import APP
from extender.model.settings import Settings

_WEBHOOK = f"/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations/{APP}"


@dataclass(frozen=True)
class Routes:
    """The namespaces whose new pods the API server shows to the webhook."""

    only: tuple[str, ...] = ()
    excepted: tuple[str, ...] = ()

    def __contains__(self, namespace: str) -> bool:
        return namespace in self.only if self.only else namespace not in self.excepted

    def __str__(self) -> str:
        if self.only:
            return f"namespace{'s' * (len(self.only) > 1)} {', '.join(self.only)}"
        return "every namespace" + (f" but {', '.join(self.excepted)}" if self.excepted else "")


async def find_routes(client: Client) -> Routes | None:
    """None if there is no webhook. Raises if we may not look."""
    configuration = await _get(client, _WEBHOOK, missing=(404,))
    if not configuration.get("webhooks"):
        return None
    selector = configuration["webhooks"][0].get("namespaceSelector", {})
    by_operator = {
        term["operator"]: tuple(term.get("values", ()))
        for term in selector.get("matchExpressions", ())
        if term["key"] == "kubernetes.io/metadata.name"
    }
    return Routes(by_operator.get("In", ()), by_operator.get("NotIn", ()))


async def minor_versions(client: Client, settings: Settings) -> tuple[int, int] | None:
    """The second scheduler's, by its image's tag, and the API server's."""
    path = f"/apis/apps/v1/namespaces/{settings.cluster.lease_namespace}/deployments/{APP}"
    if deployment := await _get(client, path, missing=(403, 404)):
        server = re.match(r"v1\.(\d+)", (await client.get("/version"))["gitVersion"])
        for container in deployment["spec"]["template"]["spec"]["containers"]:
            tag = re.search(r":v1\.(\d+)\.", container["image"])
            if container["name"] == "kube-scheduler" and tag and server:
                return int(tag[1]), int(server[1])
    return None


async def _get(client: Client, path: str, missing: tuple[int, ...]) -> Any:
    try:
        return await client.get(path)
    except ApiError as error:
        if error.status in missing:
            return {}
        raise
