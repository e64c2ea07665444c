"""Handing a dead scheduler's waiting pods back to the default one.

A pod's `schedulerName` cannot be changed, so the only way is a new pod.
"""

from typing import Any

import orjson

from extender.cluster.client import ApiError, Client
from extender.cluster.kinds import PODS
from extender.model.names import DEFAULT_SCHEDULER

Object = dict[str, Any]

_REPLACE_THEIR_PODS = {
    ("v1", "ReplicationController"),
    ("apps/v1", "ReplicaSet"),
    ("apps/v1", "StatefulSet"),
    ("apps/v1", "DaemonSet"),
    ("batch/v1", "Job"),
}
_JOB_FINALIZER = "batch.kubernetes.io/job-tracking"
_COPIED = ("name", "namespace", "labels", "annotations", "ownerReferences")


class LeftAlone(Exception):
    """The pod is as it was. The message says why."""


async def waiting_for(client: Client, scheduler: str) -> list[Object]:
    selector = f"spec.schedulerName={scheduler},spec.nodeName=,status.phase=Pending"
    pods = (await client.get(PODS.path(), {"fieldSelector": selector}))["items"] or []
    return [pod for pod in pods if "deletionTimestamp" not in pod["metadata"]]


def is_replaced(pod: Object) -> bool:
    """Whether a controller makes another when this one is deleted, and thinks nothing of it."""
    return any(
        owner.get("controller") and (owner["apiVersion"], owner["kind"]) in _REPLACE_THEIR_PODS
        for owner in pod["metadata"].get("ownerReferences", ())
    )


async def hand_back(client: Client, pod: Object) -> None:
    """Delete the pod, and create it again unless its controller will.

    An ApiError means that it was deleted and could not be created again.
    """
    metadata = pod["metadata"]
    pods, finalizers = PODS.path(metadata["namespace"]), metadata.get("finalizers", [])
    path = PODS.path(metadata["namespace"], metadata["name"])
    if others := set(finalizers) - {_JOB_FINALIZER}:
        raise LeftAlone(f"it has the finalizer {min(others)}")
    copy = None if is_replaced(pod) else _copy(pod)
    # Every write names the version that was seen unbound.
    unchanged = {"resourceVersion": metadata["resourceVersion"]}
    try:
        if copy:
            # The name is checked last, so a conflict means that admission takes the copy.
            await _create(client, pods, copy, dryRun="All")
        if finalizers:
            # Without its finalizer, the pod does not count against the Job's backoffLimit.
            patched = await client.patch(path, {"metadata": unchanged | {"finalizers": None}})
            unchanged = {"resourceVersion": orjson.loads(patched)["metadata"]["resourceVersion"]}
        await client.request("DELETE", path, None, {"preconditions": unchanged})
    except ApiError as error:
        if error.status == 404:
            return
        raise LeftAlone(str(error)) from None
    if copy:
        await _create(client, pods, copy)


def _copy(pod: Object) -> Object:
    metadata = {key: value for key, value in pod["metadata"].items() if key in _COPIED}
    # Admission works these out again, and refuses a pod that disagrees.
    derived = ("priority", "preemptionPolicy", "overhead")
    spec = {key: value for key, value in pod["spec"].items() if key not in derived}
    return {"metadata": metadata, "spec": spec | {"schedulerName": DEFAULT_SCHEDULER}}


async def _create(client: Client, pods: str, copy: Object, **query: str) -> None:
    try:
        await client.request("POST", pods, query, copy)
    except ApiError as error:
        if error.status != 409:
            raise
