"""Every write that the service makes, other than to its Lease."""

from datetime import UTC, datetime

from extender.cluster.client import ApiError, Client
from extender.cluster.kinds import EVENTS, NODES, PODS
from extender.model import names
from extender.model.node import Node
from extender.model.pod import Pod
from extender.policy.notices import Notice


async def write_node_memory(client: Client, node: Node, value: str | None, timeout: float) -> None:
    """Fails with 409 if the node has changed, so that a `forget` is never overwritten."""
    metadata = {"resourceVersion": str(node.version), "annotations": {names.MEMORY: value}}
    await client.patch(NODES.path(name=node.name), {"metadata": metadata}, timeout=timeout)


async def wake_scheduler(client: Client, node: str) -> None:
    annotations = {names.WOKEN_AT: datetime.now(UTC).isoformat(timespec="microseconds")}
    await client.patch(NODES.path(name=node), {"metadata": {"annotations": annotations}}, timeout=2)


async def evict(client: Client, pod: Pod, timeout: float, dry_run: bool = False) -> None:
    # StatefulSets reuse names, hence the UID. For a pod that has not started, the server would
    # retry a failed precondition for ten seconds unless it is given a version too.
    preconditions = {"uid": pod.uid} | (
        {} if pod.started else {"resourceVersion": str(pod.version)}
    )
    eviction = {
        "apiVersion": "policy/v1",
        "kind": "Eviction",
        "metadata": {"name": pod.name, "namespace": pod.namespace},
        "deleteOptions": {"preconditions": preconditions},
    }
    path = f"{PODS.path(pod.namespace, pod.name)}/eviction"
    await client.request(
        "POST", path, {"dryRun": "All"} if dry_run else None, eviction, timeout=timeout
    )


async def write_event(
    client: Client, name: str, notice: Notice, count: int, exists: bool, timeout: float
) -> None:
    """Create the Event or update it, whichever turns out to be needed."""
    subject = notice.subject
    namespace = subject.namespace or "default"
    stamp = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
    changing = {"message": notice.message[:1024], "count": count, "lastTimestamp": stamp}
    event = changing | {
        "metadata": {"name": name},
        "involvedObject": {
            "apiVersion": subject.api_version,
            "kind": subject.kind,
            "namespace": subject.namespace,
            "name": subject.name,
            "uid": subject.uid,
        },
        "type": "Warning" if notice.warning else "Normal",
        "reason": notice.reason,
        "firstTimestamp": stamp,
        "source": {"component": names.APP},
        "reportingComponent": names.APP,
    }

    async def write(update: bool) -> None:
        if update:
            await client.patch(EVENTS.path(namespace, name), changing, timeout=timeout)
        else:
            await client.request("POST", EVENTS.path(namespace), None, event, timeout=timeout)

    try:
        await write(exists)
    except ApiError as error:
        if error.status != (404 if exists else 409):  # It expired, or an earlier leader made it.
            raise
        await write(not exists)
