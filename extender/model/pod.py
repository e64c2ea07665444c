"""The record kept for each pod, built the same way from a request and from the watch."""

from enum import Enum
from sys import intern
from typing import ClassVar

from msgspec import Struct
from msgspec.structs import replace

from extender.model import wire
from extender.model.disruption import consent_in, local_volumes
from extender.model.nodelists import NodeLists, lists_in
from extender.model.placement import Labels, Placement, pinned_placement_of, placement_of
from extender.model.resources import Demand, demand_of
from extender.model.sharing import SharedDict, shared
from extender.model.status import Ending, Fault, ending_of, progress_of
from extender.model.workload import Reference, Workload

CALM_AFTER = 60.0
"""A container that has stayed up this long is no longer in a crash loop."""

POD_AFFINITY = "required pod affinity"
NOT_STARTED = "ContainerCreating"

_CANNOT_START = (Fault.START, Fault.COMMAND)
_COSCHEDULING = "scheduling.x-k8s.io/pod-group"


class PlacedBy(Enum):
    SCHEDULER = "scheduler"
    CREATOR = "creator"
    """It was created with a nodeName."""
    UNKNOWN = "unknown"
    """Once the kubelet has written a status, the two look alike."""


class Pod(Struct, frozen=True, gc=False, kw_only=True):
    kind: ClassVar[str] = "Pod"

    uid: str
    namespace: str
    name: str
    version: int
    workload: Workload
    labels: Labels
    created: float
    lists: NodeLists | None

    # What it asks for.
    priority: int
    demand: Demand
    placement: Placement
    scheduler: str
    daemon: bool
    target: str
    """The node that a daemon pod is meant for."""
    gang: str
    """The group that it is scheduled with, all or none."""
    gated: bool
    preempts: bool
    """Its preemptionPolicy lets the scheduler preempt for it."""
    one_shot: bool
    """It is not restarted in place, so a failure costs a retry or the work itself."""
    host_network: bool
    needs_objects: bool
    """It mounts a Secret, a claim or the like, and cannot start without it."""
    has_claim: bool
    other_constraint: str
    """One that the extender cannot evaluate."""
    consent: bool | None
    """To being evicted; False for a do-not-evict mark."""
    local_volumes: tuple[str, ...]

    # What the scheduler has done with it.
    node: str
    """Empty while unbound."""
    placed_by: PlacedBy
    bound_at: float
    unschedulable: str
    """What the scheduler said when it last failed to place the pod."""
    nominated: str

    # What the kubelet has.
    phase: str
    accepted: bool
    """The kubelet has taken it on."""
    start_time: float
    """When; 0 until then."""
    disowned: bool
    """A restarted kubelet has wiped its conditions, and is about to reject it."""
    has_run: bool
    """Any container has, an init container included."""
    started: bool
    """Its regular containers have."""
    ready: bool
    finished: bool
    deleting: float
    """When its deletion was asked for; 0 unless it is terminating."""
    disrupted: bool
    """It has the condition DisruptionTarget."""
    fault: Fault | None
    crashed_at: float
    ending: Ending | None
    reason: str

    @property
    def key(self) -> str:
        return self.uid

    @property
    def party(self) -> str:
        """The members of a gang are placed as one."""
        return f"{self.namespace}/{self.gang}" if self.gang else self.uid

    @property
    def never_preempts(self) -> bool:
        """Whether it is meant to make do with spare room."""
        return self.priority < 0 or not self.preempts

    @property
    def needs_besides_room(self) -> str:
        """What it asks for that the extender cannot evaluate, if anything."""
        return self.other_constraint or ("a claim" if self.has_claim else "")

    @property
    def trouble(self) -> str:
        """For a pod that does not run, what `kubectl get pods` shows."""
        if self.fault:
            return self.fault.value
        return Fault.CRASH.value if self.has_run else NOT_STARTED

    @property
    def reference(self) -> Reference:
        return Reference("v1", "Pod", self.namespace, self.name, self.uid)

    @property
    def mirror(self) -> bool:
        return self.workload.kind == "Node"

    @property
    def bare(self) -> bool:
        """No controller will replace it."""
        return self.workload.kind == "Pod"

    @property
    def template_generation(self) -> str:
        return self.labels.get("pod-template-generation", "")

    def following(self, old: "Pod") -> "Pod":
        """With what only its earlier states show."""
        pod = self
        if pod.placed_by is not old.placed_by:
            pod = replace(pod, placed_by=old.placed_by)
        if pod.disowned and not old.accepted:
            # A kubelet that has just started wipes a new pod's conditions too, before rejecting it.
            pod = replace(pod, accepted=False, disowned=False)
        return pod

    def is_crash_looping(self, now: float) -> bool:
        if self.fault in _CANNOT_START:
            return not self.one_shot
        return self.fault is Fault.CRASH or now < self.crashed_at + CALM_AFTER

    def runs_well(self, now: float) -> bool:
        is_up = self.ready or (self.one_shot and self.started)
        return is_up and not (self.fault or self.finished or self.is_crash_looping(now))

    def is_stuck(self, after: float, now: float) -> bool:
        return bool(self.node) and not self.has_run and now >= self.bound_at + after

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
    daemon = workload.kind == "DaemonSet"
    target, placement = pinned_placement_of(spec) if daemon else ("", placement_of(spec))

    scheduled = disruption = None
    ready = resize_infeasible = False
    unschedulable = ""
    for condition in status.conditions:
        if condition.status != "True":
            if condition.reason == "Unschedulable":
                unschedulable = intern(condition.message or condition.reason)
        elif condition.type == "PodScheduled":
            scheduled = condition
        elif condition.type == "Ready":
            ready = True
        elif condition.type == "DisruptionTarget":
            disruption = condition
        elif condition.type == "PodResizePending":
            resize_infeasible = condition.reason == "Infeasible"

    phase = status.phase
    accepted = status.start_time is not None or phase != "Pending"
    if status.container_statuses:
        started, fault, crashed_at = progress_of(status.container_statuses)
    else:
        started, fault, crashed_at = phase in ("Running", "Succeeded"), None, 0.0
    has_run = started
    if status.init_container_statuses:
        initialized, init_fault, _ = progress_of(status.init_container_statuses)
        has_run, fault = started or initialized, fault or init_fault

    if accepted:
        placed_by = PlacedBy.UNKNOWN
    else:
        placed_by = PlacedBy.SCHEDULER if scheduled or not spec.node_name else PlacedBy.CREATOR
    has_claim = needs_objects = bool(spec.resource_claims)
    for volume in spec.volumes:
        has_claim = has_claim or bool(volume.persistent_volume_claim or volume.ephemeral)
        if not (volume.empty_dir or volume.downward_api or volume.name.startswith("kube-api-")):
            needs_objects = True

    marks = metadata.annotations
    group = spec.scheduling_group or spec.workload_ref
    created, deleted = metadata.creation_timestamp, metadata.deletion_timestamp
    bound = (scheduled and scheduled.last_transition_time) or status.start_time or created
    bound_at = bound.timestamp() if bound and spec.node_name else 0.0
    start_time = status.start_time.timestamp() if status.start_time else 0.0
    return Pod(
        uid=metadata.uid,
        namespace=namespace,
        name=metadata.name,
        version=metadata.version,
        workload=workload,
        labels=labels,
        created=created.timestamp() if created else 0.0,
        lists=lists_in(marks) if marks else None,
        priority=spec.priority,
        demand=demand_of(spec, status, resize_infeasible),
        placement=placement,
        scheduler=intern(spec.scheduler_name),
        daemon=daemon,
        target=intern(target),
        gang=group.pod_group_name or group.name if group else labels.get(_COSCHEDULING, ""),
        gated=bool(spec.scheduling_gates),
        preempts=spec.preemption_policy != "Never",
        one_shot=spec.restart_policy == "Never",
        host_network=spec.host_network,
        needs_objects=needs_objects,
        has_claim=has_claim,
        other_constraint=_other_constraint(spec),
        consent=consent_in(marks) if marks and spec.node_name else None,
        local_volumes=local_volumes(spec, marks or {}) if spec.node_name else (),
        node=intern(spec.node_name),
        placed_by=placed_by,
        bound_at=bound_at,
        unschedulable=unschedulable,
        nominated="" if spec.node_name else status.nominated_node_name,
        phase=intern(phase),
        accepted=accepted,
        start_time=bound_at if start_time == bound_at else start_time,  # One float for both.
        disowned=accepted and not status.conditions,
        has_run=has_run,
        started=started and fault not in _CANNOT_START,
        ready=ready,
        finished=phase in ("Failed", "Succeeded"),
        deleting=deleted.timestamp() - metadata.deletion_grace_period_seconds if deleted else 0.0,
        disrupted=disruption is not None,
        fault=fault,
        crashed_at=crashed_at,
        ending=ending_of(status, disruption, fault) if disruption or phase == "Failed" else None,
        reason=intern(status.reason),
    )


def _other_constraint(spec: wire.PodSpec) -> str:
    if affinity := spec.affinity:
        if affinity.pod_affinity and affinity.pod_affinity.required:
            return POD_AFFINITY
        if affinity.pod_anti_affinity and affinity.pod_anti_affinity.required:
            return "required pod anti-affinity"
    for spread in spec.topology_spread_constraints:
        if spread.when_unsatisfiable == "DoNotSchedule":
            return "a topology spread constraint"
    return ""
