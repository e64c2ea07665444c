"""The few fields of each Kubernetes object that are decoded; msgspec skips the rest unread."""

from datetime import datetime

from msgspec import Struct, field

from extender.model import names

Quantity = str | int | float
Quantities = dict[str, Quantity]


class Fields(Struct, frozen=True, gc=False, rename="camel", omit_defaults=True):
    """`gc=False` keeps these out of the collector's walks; none can be part of a cycle."""


class Annotations(Fields, frozen=True):
    forbid_nodes: str = field(name=names.FORBID_NODES, default="")
    avoid_nodes: str = field(name=names.AVOID_NODES, default="")
    hold_room: str | None = field(name=names.HOLD_ROOM, default=None)
    evictable: str | None = field(name=names.EVICTABLE, default=None)
    memory: str | None = field(name=names.MEMORY, default=None)
    mirror: str | None = field(name="kubernetes.io/config.mirror", default=None)
    template_generation: str = field(name="deprecated.daemonset.template.generation", default="")
    prefer_no_eviction: str | None = field(
        name="descheduler.alpha.kubernetes.io/prefer-no-eviction", default=None
    )
    safe_to_evict: str | None = field(
        name="cluster-autoscaler.kubernetes.io/safe-to-evict", default=None
    )
    do_not_disrupt: str | None = field(name="karpenter.sh/do-not-disrupt", default=None)
    do_not_evict: str | None = field(name="karpenter.sh/do-not-evict", default=None)


NO_ANNOTATIONS = Annotations()


class OwnerReference(Fields, frozen=True):
    api_version: str = ""
    kind: str = ""
    name: str = ""
    uid: str = ""
    controller: bool = False


class Metadata(Fields, frozen=True):
    name: str = ""
    namespace: str = ""
    uid: str = ""
    resource_version: str = ""
    generation: int = 0
    creation_timestamp: datetime | None = None
    deletion_timestamp: datetime | None = None
    labels: dict[str, str] | None = None
    annotations: Annotations | None = None
    owner_references: tuple[OwnerReference, ...] = ()

    @property
    def controller(self) -> OwnerReference | None:
        for owner in self.owner_references:
            if owner.controller:
                return owner
        return None

    @property
    def version(self) -> int:
        """The resourceVersion as a number, which orders changes to objects of one kind."""
        text = self.resource_version
        return int(text) if text.isdecimal() and len(text) <= 20 else 0


class Object(Fields, frozen=True):
    metadata: Metadata = Metadata()


class Requirements(Fields, frozen=True):
    requests: Quantities | None = None
    limits: Quantities | None = None


class Port(Fields, frozen=True):
    container_port: int = 0
    host_port: int = 0
    host_ip: str = field(name="hostIP", default="")
    protocol: str = "TCP"


class Container(Fields, frozen=True):
    name: str = ""
    resources: Requirements | None = None
    ports: tuple[Port, ...] = ()
    restart_policy: str = ""


class Expression(Fields, frozen=True, order=True):
    key: str = ""
    operator: str = ""
    values: tuple[str, ...] = ()


class Term(Fields, frozen=True):
    match_expressions: tuple[Expression, ...] = ()
    match_fields: tuple[Expression, ...] = ()


class NodeSelector(Fields, frozen=True):
    node_selector_terms: tuple[Term, ...] = ()


REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


class NodeAffinity(Fields, frozen=True):
    required: NodeSelector | None = field(name=REQUIRED, default=None)


class PodAffinity(Fields, frozen=True):
    required: tuple[Fields, ...] = field(name=REQUIRED, default=())


class Affinity(Fields, frozen=True):
    node_affinity: NodeAffinity | None = None
    pod_affinity: PodAffinity | None = None
    pod_anti_affinity: PodAffinity | None = None


class Spread(Fields, frozen=True):
    when_unsatisfiable: str = ""


class Toleration(Fields, frozen=True):
    key: str = ""
    operator: str = ""
    value: str = ""
    effect: str = ""


class Volume(Fields, frozen=True):
    empty_dir: Fields | None = None
    host_path: Fields | None = None
    persistent_volume_claim: Fields | None = None
    ephemeral: Fields | None = None


class PodSpec(Fields, frozen=True):
    node_name: str = ""
    scheduler_name: str = ""
    priority: int = 0
    preemption_policy: str = ""
    containers: tuple[Container, ...] = ()
    init_containers: tuple[Container, ...] = ()
    resources: Requirements | None = None
    overhead: Quantities | None = None
    host_network: bool = False
    node_selector: dict[str, str] | None = None
    affinity: Affinity | None = None
    tolerations: tuple[Toleration, ...] = ()
    topology_spread_constraints: tuple[Spread, ...] = ()
    scheduling_gates: tuple[Fields, ...] = ()
    resource_claims: tuple[Fields, ...] = ()
    volumes: tuple[Volume, ...] = ()


class Condition(Fields, frozen=True):
    type: str = ""
    status: str = ""
    reason: str = ""
    message: str = ""


class ContainerStatus(Fields, frozen=True):
    name: str = ""
    resources: Requirements | None = None
    allocated_resources: Quantities | None = None


class PodStatus(Fields, frozen=True):
    phase: str = "Pending"
    reason: str = ""
    message: str = ""
    start_time: str | None = None
    nominated_node_name: str = ""
    conditions: tuple[Condition, ...] = ()
    container_statuses: tuple[ContainerStatus, ...] = ()
    init_container_statuses: tuple[ContainerStatus, ...] = ()


class Pod(Object, frozen=True):
    spec: PodSpec = PodSpec()
    status: PodStatus = PodStatus()


class Taint(Fields, frozen=True):
    key: str = ""
    value: str = ""
    effect: str = ""


class NodeSpec(Fields, frozen=True):
    taints: tuple[Taint, ...] = ()


class NodeStatus(Fields, frozen=True):
    allocatable: Quantities | None = None


class Node(Object, frozen=True):
    spec: NodeSpec = NodeSpec()
    status: NodeStatus = NodeStatus()


class Template(Fields, frozen=True):
    spec: PodSpec = PodSpec()


class DaemonSetSpec(Fields, frozen=True):
    template: Template = Template()


class DaemonSetStatus(Fields, frozen=True):
    desired_number_scheduled: int = 0
    current_number_scheduled: int = 0


class DaemonSet(Object, frozen=True):
    spec: DaemonSetSpec = DaemonSetSpec()
    status: DaemonSetStatus = DaemonSetStatus()


class LabelSelector(Fields, frozen=True):
    match_labels: dict[str, str] | None = None
    match_expressions: tuple[Expression, ...] = ()


class BudgetSpec(Fields, frozen=True):
    selector: LabelSelector | None = None
    unhealthy_pod_eviction_policy: str = ""


class BudgetStatus(Fields, frozen=True):
    observed_generation: int = 0
    disruptions_allowed: int = 0
    current_healthy: int = 0
    desired_healthy: int = 0


class Budget(Object, frozen=True):
    spec: BudgetSpec = BudgetSpec()
    status: BudgetStatus = BudgetStatus()
