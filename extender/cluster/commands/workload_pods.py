"""A workload's pods, and the one that it would create next."""

from contextlib import suppress
from typing import Any

import msgspec

from extender.cluster.client import ApiError, Client
from extender.cluster.commands.carriers import CARRIERS, reference_to
from extender.cluster.commands.reader import Reader, read_each
from extender.cluster.kinds import DAEMONSETS, PODS, Kind
from extender.model import wire
from extender.model.names import DEFAULT_SCHEDULER
from extender.model.pod import Pod, read_pod
from extender.model.workload import PARENTS, Reference

Manifest = dict[str, Any]

_CHILDREN = {parent: CARRIERS[child] for child, parent in PARENTS.items()}
_REVISION = "deployment.kubernetes.io/revision"


def _template_of(workload: Manifest) -> Manifest:
    spec = workload["spec"]
    template: Manifest = spec.get("jobTemplate", {"spec": spec})["spec"]["template"]
    return template


async def scheduler_of(client: Client, workload: Reference) -> str:
    manifest = await client.get(CARRIERS[workload.kind].path(workload.namespace, workload.name))
    return str(_template_of(manifest)["spec"].get("schedulerName", DEFAULT_SCHEDULER))


async def _labels_of(reader: Reader, controller: Reference) -> str:
    """A selector that finds at least its pods. Empty, which finds all, if it cannot be read."""
    kind = DAEMONSETS if controller.kind == DAEMONSETS.name else CARRIERS.get(controller.kind)
    with suppress(ApiError):
        if kind and controller.namespace:
            return _selector(
                await reader.client.get(kind.path(controller.namespace, controller.name))
            )
    return ""


async def members_of(reader: Reader, controller: Reference) -> list[Pod]:
    pods = await pods_matching(
        reader, controller.namespace, labels=await _labels_of(reader, controller)
    )
    return [pod for pod in pods if pod.workload.uid == controller.uid]


async def pods_matching(reader: Reader, namespace: str = "", **selectors: str) -> list[Pod]:
    return read_each(read_pod, await reader.matching(PODS, namespace, **selectors))


def _selector(workload: Manifest) -> str:
    selector = workload["spec"].get("selector") or {}
    return ",".join(map("=".join, selector.get("matchLabels", {}).items()))


async def pods_of(
    reader: Reader, kind: Kind[Any], metadata: wire.Metadata
) -> tuple[list[wire.Pod], wire.Pod]:
    """Those that exist, and one made from the template, which admission has not seen."""
    namespace, owners = metadata.namespace, [reference_to(kind, metadata)]
    if child := _CHILDREN.get(kind.name):
        children = [
            item.metadata
            for item in await reader.all(child, namespace)
            if (owner := item.metadata.controller) and owner.uid == metadata.uid
        ]
        owners += [reference_to(child, one) for one in sorted(children, key=_recency)]
    manifest = await reader.client.get(kind.path(namespace, metadata.name))
    uids = {owner.uid for owner in owners}
    pods = [
        pod
        for pod in await reader.matching(PODS, namespace, labels=_selector(manifest))
        if (owner := pod.metadata.controller) and owner.uid in uids
    ]
    return pods, _next_pod(manifest, owners[-1])


def _recency(metadata: wire.Metadata) -> tuple[int, str]:
    """A rollback makes an old ReplicaSet the current one."""
    revision = (metadata.annotations or {}).get(_REVISION, "")
    return int(revision) if revision.isdecimal() else 0, str(metadata.creation_timestamp)


def _next_pod(workload: Manifest, owner: Reference) -> wire.Pod:
    template = _template_of(workload)
    metadata = template.get("metadata", {})
    revision = workload.get("status", {}).get("updateRevision")  # A StatefulSet's.
    controller = wire.OwnerReference(owner.api_version, owner.kind, owner.name, owner.uid, True)
    return wire.Pod(
        wire.Metadata(
            namespace=owner.namespace,
            labels=metadata.get("labels", {})
            | ({"controller-revision-hash": revision} if revision else {}),
            annotations=metadata.get("annotations"),
            owner_references=(controller,),
        ),
        msgspec.convert(template["spec"], wire.PodSpec),
    )
