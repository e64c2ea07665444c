"""The workloads and namespaces that carry node lists: finding them, and changing a list."""

import asyncio
from collections.abc import Callable

from extender.cluster.client import ApiError, Client, ClusterError
from extender.cluster.commands.reader import Reader
from extender.cluster.kinds import Kind
from extender.cluster.listing import get_one
from extender.model import names, wire
from extender.model.workload import API_VERSIONS, Reference

ATTEMPTS = 10

CARRIERS = {name: Kind(version, name, wire.Object) for name, version in API_VERSIONS.items()}
WORKLOADS = [kind for kind in CARRIERS.values() if kind.name != "Namespace"]

Found = tuple[Kind[wire.Object], wire.Metadata]


def reference_to(kind: Kind[wire.Object], metadata: wire.Metadata) -> Reference:
    return Reference(kind.api_version, kind.name, metadata.namespace, metadata.name, metadata.uid)


async def named(
    reader: Reader, kinds: list[Kind[wire.Object]], namespace: str, name: str
) -> Found | None:
    """The one object of these kinds that has the name."""
    answers = await asyncio.gather(*(reader.one(kind, namespace, name) for kind in kinds))
    found = [(kind, one.metadata) for kind, one in zip(kinds, answers, strict=True) if one]
    if len(found) > 1:
        choices = " or ".join(f"{kind.name.lower()}/{name}" for kind, _ in found)
        raise ClusterError(f"{name!r} is ambiguous; say {choices}")
    return found[0] if found else None


async def edit_forbidden(
    client: Client, carrier: Reference, edit: Callable[[str], str | None]
) -> None:
    """Applies `edit` to the latest `forbid-nodes`, so that nobody else's change is lost."""
    kind = CARRIERS[carrier.kind]
    for _ in range(ATTEMPTS):
        metadata = (await get_one(client, kind, carrier.namespace, carrier.name)).metadata
        try:
            value = edit((metadata.annotations or {}).get(names.FORBID_NODES, ""))
        except ValueError as error:
            raise ClusterError(
                f"cannot change {names.FORBID_NODES} on {carrier}: {error}"
            ) from None
        patch = {
            "resourceVersion": metadata.resource_version,
            "annotations": {names.FORBID_NODES: value},
        }
        try:
            await client.patch(kind.path(carrier.namespace, carrier.name), {"metadata": patch})
            return
        except ApiError as error:
            if error.status != 409:
                raise
    raise ClusterError(f"{carrier} keeps changing; try again")
