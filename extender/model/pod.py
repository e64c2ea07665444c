"""The record kept for each pod, built the same way from a request and from the watch."""

from enum import Enum
from sys import intern

from msgspec import Struct

from extender.model import names, wire
from extender.model.nodelists import NodeLists
from extender.model.placement import ANYWHERE, Labels, Placement, pinned_placement_of, placement_of
from extender.model.resources import Demand, demand_of
from extender.model.sharing import SharedDict, shared
from extender.model.workload import Reference, Workload, is_off, lists_in

SYSTEM_CRITICAL = 2_000_000_000

_REPLACES_ITS_PODS = {
    ("apps/v1", "ReplicaSet"),
    ("apps/v1", "StatefulSet"),
    ("v1", "ReplicationController"),
}


class Trouble(Enum):
    """The ends of a pod that say something about its node."""

    REJECTED = "rejected"
    PRESSURE = "pressure"
    EVICTED = "evicted"


class Pod(Struct, frozen=True, gc=False):
    uid: str
    namespace: str
    name: str
    version: int
    workload: Workload
    labels: Labels
    created: float
    priority: int
    demand: Demand
    node: str
    """Empty while unbound."""
    daemon: bool
    scheduler: str
    scheduled: bool
    """Bound by a scheduler, as opposed to born with a nodeName. Meaningful until it is admitted."""
    admitted: bool
    """The kubelet has taken it on, and it has not failed."""
    started: bool
    ready: bool
    finished: bool
    deleting: float
    """When its grace period ends; 0 unless it is terminating."""
    trouble: Trouble | None
    reason: str
    protection: str
    """Why it is never a victim; empty if it may be one."""
    lists: NodeLists | None

    # The rest is filled in only for unbound pods and daemon pods.
    placement: Placement = ANYWHERE
    target: str = ""
    """The node that a daemon pod is meant for."""
    gated: bool = False
    polite: bool = False
    """It has asked never to displace others."""
    unschedulable: str = ""
    """What the scheduler said when it last failed to place the pod."""
    nominated: str = ""
    opaque: str = ""
    """A scheduling constraint that the extender cannot evaluate."""

    @property
    def reference(self) -> Reference:
        return Reference("v1", "Pod", self.namespace, self.name, self.uid)

    @property
    def mirror(self) -> bool:
        return self.workload.kind == "Node"

    @property
    def template_generation(self) -> str:
        return self.labels.get("pod-template-generation", "")

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}"


@shared
def _labels(labels: Labels | None) -> Labels:
    return SharedDict(labels or {})


_workload = shared(Workload)


def read_pod(pod: wire.Pod) -> Pod:
    metadata, spec, status = pod.metadata, pod.spec, pod.status
    namespace = intern(metadata.namespace)
    labels = _labels(metadata.labels)
    if owner := metadata.controller:
        revision = labels.get("controller-revision-hash", "")
        workload = _workload(
            owner.api_version, owner.kind, namespace, owner.name, owner.uid, revision
        )
    else:
        workload = Workload("v1", "Pod", namespace, metadata.name, metadata.uid)

    scheduled = ready = resize_infeasible = False
    disruption = unschedulable = ""
    for condition in status.conditions:
        if condition.status != "True":
            if condition.reason == "Unschedulable":
                unschedulable = condition.message or condition.reason
        elif condition.type == "PodScheduled":
            scheduled = True
        elif condition.type == "Ready":
            ready = True
        elif condition.type == "DisruptionTarget":
            disruption = condition.reason
        elif condition.type == "PodResizePending":
            resize_infeasible = condition.reason == "Infeasible"

    phase = status.phase
    daemon = workload.kind == "DaemonSet"
    trouble = _trouble(status, disruption) if disruption or phase == "Failed" else None
    created, deleting = metadata.creation_timestamp, metadata.deletion_timestamp
    if daemon:
        target, placement = pinned_placement_of(spec)
    else:
        target, placement = "", ANYWHERE if spec.node_name else placement_of(spec)
    unbound = not spec.node_name
    return Pod(
        uid=metadata.uid,
        namespace=namespace,
        name=metadata.name,
        version=metadata.version,
        workload=workload,
        labels=labels,
        created=created.timestamp() if created else 0.0,
        priority=spec.priority,
        demand=demand_of(spec, status, resize_infeasible),
        node=intern(spec.node_name),
        daemon=daemon,
        scheduler=intern(spec.scheduler_name),
        scheduled=scheduled,
        admitted=status.start_time is not None if phase == "Pending" else phase != "Failed",
        started=phase != "Pending",
        ready=ready,
        finished=phase in ("Failed", "Succeeded"),
        deleting=deleting.timestamp() if deleting else 0.0,
        trouble=trouble,
        reason=intern(status.reason),
        protection="" if unbound else _protection(pod, workload),
        placement=placement,
        target=intern(target),
        lists=lists_in(metadata.annotations),
        gated=bool(spec.scheduling_gates),
        polite=spec.priority < 0 or spec.preemption_policy == "Never",
        unschedulable=intern(unschedulable),
        nominated=status.nominated_node_name if unbound else "",
        opaque=_opaque(spec) if daemon else "",
    )


def _trouble(status: wire.PodStatus, disruption: str) -> Trouble | None:
    if status.phase == "Failed":
        # The list of reasons grows with each release; the prefix stays.
        if status.message.startswith("Pod was rejected: "):
            return Trouble.REJECTED
        # Without the condition, the pod overran its own storage limit.
        if status.reason == "Evicted" and disruption == "TerminationByKubelet":
            return Trouble.PRESSURE
    return Trouble.EVICTED if disruption == "EvictionByEvictionAPI" else None


def _protection(pod: wire.Pod, workload: Workload) -> str:
    if (workload.api_version, workload.kind) not in _REPLACES_ITS_PODS:
        return "not of a ReplicaSet, ReplicationController or StatefulSet"
    if pod.spec.priority >= SYSTEM_CRITICAL:
        return "system-critical"
    for volume in pod.spec.volumes:
        if volume.empty_dir or volume.host_path:
            return "has local storage"
        if volume.persistent_volume_claim or volume.ephemeral:
            return "has a claim"
    if pod.spec.resource_claims:
        return "has a claim"
    marks = pod.metadata.annotations
    if marks is None:
        return ""
    if is_off(marks.evictable):
        return f"marked by {names.EVICTABLE}"
    if (
        marks.mirror is not None
        or marks.prefer_no_eviction is not None
        or is_off(marks.safe_to_evict)
        or marks.do_not_disrupt not in (None, "false")
        or marks.do_not_evict not in (None, "false")
    ):
        return "marked as not to be evicted"
    return ""


def _opaque(spec: wire.PodSpec) -> str:
    if spec.affinity and any(
        rules and rules.required
        for rules in (spec.affinity.pod_affinity, spec.affinity.pod_anti_affinity)
    ):
        return "required pod affinity or anti-affinity"
    if any(s.when_unsatisfiable == "DoNotSchedule" for s in spec.topology_spread_constraints):
        return "a topology spread constraint"
    if spec.resource_claims or any(v.persistent_volume_claim or v.ephemeral for v in spec.volumes):
        return "a claim"
    return ""
