"""Asking the API server what a DaemonSet's pods would be, without creating anything."""

import copy
from collections.abc import Sequence
from typing import Any

import msgspec
import orjson

from extender.cluster.client import ApiError, Client
from extender.cluster.kinds import DAEMONSETS, NAMESPACES, PODS, Kind
from extender.model import wire
from extender.model.daemonset import read_daemonset
from extender.model.placement import daemon_tolerations, pinned_to
from extender.model.pod import read_pod
from extender.model.proposal import Proposal

Manifest = dict[str, Any]

# Strict, as kubectl is: a mistyped `resources` would otherwise be dropped, and seem to fit.
_DRY_RUN = {"dryRun": "All", "fieldValidation": "Strict"}
_NAMESPACE_SELECTOR = "scheduler.alpha.kubernetes.io/node-selector"
_RESTARTED = "kubectl.kubernetes.io/restartedAt"
_ACCOUNTS = Kind("v1", "ServiceAccount", wire.Object)


async def propose(
    client: Client, manifest: Manifest, namespace: str, others: Sequence[Manifest], node: str
) -> Proposal:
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
    proposal = Proposal(read_daemonset(msgspec.convert(accepted, wire.DaemonSet)), notes=notes)
    proposal.surges = await _surges(client, accepted)

    pod = _pod_of(accepted, node)
    spec = pod["spec"]
    account = spec.get("serviceAccountName")
    coming = home != namespace or _find(others, "ServiceAccount", account)
    if account and coming and await _is_absent(client, _ACCOUNTS.path(home, account)):
        spec["serviceAccountName"] = spec["serviceAccount"] = None
    if priority := _priority_class(others, spec.get("priorityClassName")):
        spec.pop("priorityClassName", None)
    if _find(others, "RuntimeClass", spec.get("runtimeClassName")):
        notes.append(
            f"RuntimeClass {spec.pop('runtimeClassName')} is in the file and was left out."
        )
    try:
        admitted = orjson.loads(await client.request("POST", PODS.path(home), _DRY_RUN, pod))
    except ApiError as error:
        if error.status not in (400, 403, 422) or "cannot create resource" in str(error):
            raise
        proposal.refusal = without_pod_name(str(error))
        return proposal

    if priority:
        admitted["spec"]["priority"] = priority.get("value") or 0
        admitted["spec"]["preemptionPolicy"] = priority.get("preemptionPolicy") or ""
    marks = (_find(others, "Namespace", namespace) or {}).get("metadata", {}).get("annotations")
    if home != namespace and (selector := (marks or {}).get(_NAMESPACE_SELECTOR)):
        pairs = (pair.partition("=") for pair in str(selector).split(","))
        admitted["spec"].setdefault("nodeSelector", {}).update(
            {key.strip(): value.strip() for key, _, value in pairs}
        )
        notes.append("The new namespace's node selector is assumed to be enforced.")
    proposal.pod = read_pod(msgspec.convert(admitted, wire.Pod))
    return proposal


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


async def _surges(client: Client, daemonset: Manifest) -> bool:
    """Whether applying it would start new pods beside the present ones."""
    metadata, spec = daemonset["metadata"], daemonset["spec"]
    strategy = spec["updateStrategy"]
    surge = strategy.get("rollingUpdate", {}).get("maxSurge", 0)
    if strategy["type"] == "OnDelete" or surge in (0, "0%"):
        return False
    query = {"fieldSelector": f"metadata.name={metadata['name']}"}
    present = (await client.get(DAEMONSETS.path(metadata["namespace"]), query))["items"]
    return any(_unstamped(one) != _unstamped(daemonset) for one in present or ())


def _unstamped(daemonset: Manifest) -> Manifest:
    """The template, less the mark of `kubectl rollout restart`, which applying leaves in place."""
    template: Manifest = copy.deepcopy(daemonset["spec"]["template"])
    template["metadata"].setdefault("annotations", {}).pop(_RESTARTED, None)
    return template


def _priority_class(manifests: Sequence[Manifest], name: str | None) -> Manifest | None:
    if name:
        return _find(manifests, "PriorityClass", name)
    classes = (manifest for manifest in manifests if manifest["kind"] == "PriorityClass")
    return next((one for one in classes if one.get("globalDefault")), None)


def _find(manifests: Sequence[Manifest], kind: str, name: str | None) -> Manifest | None:
    """The last, as when they are applied in order."""
    found = (m for m in reversed(manifests) if (m["kind"], m["metadata"]["name"]) == (kind, name))
    return next(found, None)


async def _is_absent(client: Client, path: str) -> bool:
    try:
        await client.request("GET", path)
    except ApiError as error:
        if error.status not in (403, 404):
            raise
        return error.status == 404
    return False
