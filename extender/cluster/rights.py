"""The rights that the service needs, checked once so that a gap shows at start-up."""

import asyncio
from typing import Any, NamedTuple

import orjson

from extender.cluster.client import Client, ClusterError
from extender.cluster.kinds import EVENTS, LEASES, NODES, PODS, WATCHED, Kind
from extender.model.names import APP
from extender.policy.settings import Settings


class Right(NamedTuple):
    verb: str
    kind: Kind[Any]
    namespace: str = ""
    name: str = ""
    subresource: str = ""

    def __str__(self) -> str:
        resource = "/".join(filter(None, (self.kind.plural, self.subresource)))
        return f"{self.verb} {resource}" + (f" in {self.namespace}" if self.namespace else "")


def needed(settings: Settings) -> list[Right]:
    home = settings.cluster.lease_namespace
    rights = [Right(verb, kind) for kind in WATCHED for verb in ("list", "watch")]
    rights += [Right("get", PODS), Right("get", NODES), Right("patch", NODES)]
    rights += [Right("create", EVENTS), Right("patch", EVENTS), Right("create", LEASES, home)]
    rights += [Right(verb, LEASES, home, APP) for verb in ("get", "update")]
    if settings.daemons.evict_for:
        rights.append(Right("create", PODS, subresource="eviction"))
    return rights


async def check_rights(client: Client, settings: Settings) -> None:
    rights = needed(settings)
    granted = await asyncio.gather(*(_is_granted(client, right) for right in rights))
    if missing := [str(right) for right, ok in zip(rights, granted, strict=True) if not ok]:
        raise ClusterError(f"missing RBAC rights: {', '.join(missing)}")


async def _is_granted(client: Client, right: Right) -> bool:
    attributes = {
        "verb": right.verb,
        "group": right.kind.group,
        "resource": right.kind.plural,
        "subresource": right.subresource,
        "namespace": right.namespace,
        "name": right.name,
    }
    review = await client.request(
        "POST",
        "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews",
        body={"spec": {"resourceAttributes": attributes}},
        timeout=10,
    )
    return bool(orjson.loads(review)["status"]["allowed"])
