"""Asking the API server what a DaemonSet's pods would be, without creating anything."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import msgspec
import orjson

from extender.cluster.client import ApiError, Client
from extender.cluster.kinds import DAEMONSETS, NAMESPACES, PODS, Kind
from extender.model import wire
from extender.model.daemonset import DaemonSet, read_daemonset
from extender.model.placement import daemon_tolerations, pinned_to
from extender.model.pod import Pod, read_pod

Manifest = dict[str, Any]

# Strict, as kubectl is: a mistyped `resources` would otherwise be dropped, and seem to fit.
_DRY_RUN = {"dryRun": "All", "fieldValidation": "Strict"}
_NAMESPACE_SELECTOR = "scheduler.alpha.kubernetes.io/node-selector"
_ACCOUNTS = Kind("v1", "ServiceAccount", wire.Object)


@dataclass
class Prediction:
    daemonset: DaemonSet
    pod: Pod | None = None
    refusal: str = ""
    """Why admission would not let the pod exist."""
    notes: list[str] = field(default_factory=list)


async def predict(
    client: Client, manifest: Manifest, namespace: str, others: Sequence[Manifest], node: str
) -> Prediction:
    """`others` are applied with it, so it may name objects among them that do not exist yet."""
    name = manifest["metadata"]["name"]
    notes = []
    home = namespace
    if await _is_absent(client, NAMESPACES.path(name=namespace)):
        home = "default"
        notes.append(
            f"Namespace {namespace} does not exist yet, so admission was asked in {home}; "
            "its Pod Security level, quotas and webhooks may differ."
        )

    # A generated name, because a dry run conflicts with an existing object as a real one does.
    kept = {k: v for k, v in manifest["metadata"].items() if k in ("labels", "annotations")}
    candidate = manifest | {"metadata": kept | {"generateName": f"{name}-"}, "status": None}
    accepted = orjson.loads(
        await client.request("POST", DAEMONSETS.path(home), _DRY_RUN, candidate)
    )
    accepted["metadata"] |= {"name": name, "namespace": namespace}
    prediction = Prediction(read_daemonset(msgspec.convert(accepted, wire.DaemonSet)), notes=notes)

    pod = _pod_of(accepted, node)
    spec = pod["spec"]
    account = spec.get("serviceAccountName")
    coming = home != namespace or _find(others, "ServiceAccount", account)
    if account and coming and await _is_absent(client, _ACCOUNTS.path(home, account)):
        spec["serviceAccountName"] = spec["serviceAccount"] = None
    priority = _find(others, "PriorityClass", spec.get("priorityClassName"))
    if priority:
        del spec["priorityClassName"]
    if _find(others, "RuntimeClass", spec.get("runtimeClassName")):
        notes.append(
            f"RuntimeClass {spec.pop('runtimeClassName')} is in the file and was left out."
        )
    try:
        admitted = orjson.loads(await client.request("POST", PODS.path(home), _DRY_RUN, pod))
    except ApiError as error:
        if error.status not in (400, 403, 422) or "cannot create resource" in str(error):
            raise
        prediction.refusal = without_pod_name(str(error))
        return prediction

    if priority:
        admitted["spec"]["priority"] = priority.get("value", 0)
        admitted["spec"]["preemptionPolicy"] = priority.get("preemptionPolicy", "")
    marks = (_find(others, "Namespace", namespace) or {}).get("metadata", {}).get("annotations")
    if home != namespace and (selector := (marks or {}).get(_NAMESPACE_SELECTOR)):
        pairs = (pair.partition("=") for pair in str(selector).split(","))
        admitted["spec"].setdefault("nodeSelector", {}).update(
            {key.strip(): value.strip() for key, _, value in pairs}
        )
        notes.append("The new namespace's node selector is assumed to be enforced.")
    prediction.pod = read_pod(msgspec.convert(admitted, wire.Pod))
    return prediction


def without_pod_name(refusal: str) -> str:
    """`pods "agent-x7k2p" is forbidden: why` becomes `why`, which is the same for every node."""
    return refusal.partition(" is forbidden: ")[2] or refusal


def _pod_of(daemonset: Manifest, node: str) -> Manifest:
    """The pod that the DaemonSet controller would send for this node."""
    owner = daemonset["metadata"]
    pod: Manifest = copy.deepcopy(daemonset["spec"]["template"])
    generation = owner.get("annotations", {}).get("deprecated.daemonset.template.generation", "")
    reference = {"apiVersion": "apps/v1", "kind": "DaemonSet", "controller": True}
    pod["metadata"] |= {
        "name": None,
        "namespace": None,
        "generateName": f"{owner['name']}-",
        "labels": pod["metadata"].get("labels", {}) | {"pod-template-generation": generation},
        "ownerReferences": [reference | {"name": owner["name"], "uid": owner["uid"]}],
    }
    spec = pod["spec"]
    added = daemon_tolerations(spec.get("hostNetwork", False))
    spec["tolerations"] = [*spec.get("tolerations", []), *msgspec.to_builtins(added)]
    spec.setdefault("affinity", {}).setdefault("nodeAffinity", {}).update(pinned_to(node))
    return pod


def _find(manifests: Sequence[Manifest], kind: str, name: str | None) -> Manifest | None:
    return next((m for m in manifests if (m["kind"], m["metadata"]["name"]) == (kind, name)), None)


async def _is_absent(client: Client, path: str) -> bool:
    try:
        await client.request("GET", path)
    except ApiError as error:
        if error.status not in (403, 404):
            raise
        return error.status == 404
    return False
