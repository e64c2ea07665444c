"""What a pod asks of a node, by the scheduler's own formula."""

from collections.abc import Iterable, Mapping

from msgspec import Struct

from extender.model import wire
from extender.model.quantity import amount, millis, spell
from extender.model.sharing import SharedDict, shared

Resources = Mapping[str, int]
"""Amounts in the scheduler's units. The pod slot is the resource `pods`."""

ANY_ADDRESS = "0.0.0.0"


class HostPort(Struct, frozen=True, gc=False):
    port: int
    protocol: str
    address: str

    def clashes(self, other: "HostPort") -> bool:
        return (
            self.port == other.port
            and self.protocol == other.protocol
            and (self.address == other.address or ANY_ADDRESS in (self.address, other.address))
        )

    def __str__(self) -> str:
        return f"{self.port}/{self.protocol}"


class Demand(Struct, frozen=True, weakref=True):
    resources: Resources
    ports: tuple[HostPort, ...] = ()

    def clash(self, other: "Demand") -> HostPort | None:
        """A host port that both want."""
        for mine in self.ports:
            for theirs in other.ports:
                if mine.clashes(theirs):
                    return mine
        return None

    @property
    def extended(self) -> tuple[str, ...]:
        """The extended resources, such as GPUs."""
        return tuple(sorted(r for r in self.resources if "/" in r and "kubernetes.io/" not in r))


def total(parts: Iterable[Resources]) -> dict[str, int]:
    result: dict[str, int] = {}
    for part in parts:
        for resource, count in part.items():
            result[resource] = result.get(resource, 0) + count
    return result


def minus(left: Resources, right: Resources) -> dict[str, int]:
    """`left` less `right`, for the resources of `left`."""
    return {resource: count - right.get(resource, 0) for resource, count in left.items()}


def shortfall(wanted: Resources, allocatable: Resources, used: Resources) -> dict[str, int]:
    """How much of each wanted resource is missing. Empty means that it fits."""
    return {
        resource: missing
        for resource, count in wanted.items()
        if (missing := count + used.get(resource, 0) - allocatable.get(resource, 0)) > 0
    }


def describe(resources: Resources) -> str:
    return ", ".join(f"{name} {spell(name, count)}" for name, count in sorted(resources.items()))


@shared
def read_resources(quantities: wire.Quantities | None) -> Resources:
    return SharedDict({name: amount(name, count) for name, count in _millis(quantities).items()})


def demand_of(spec: wire.PodSpec, status: wire.PodStatus, resize_infeasible: bool) -> Demand:
    return _demand(
        spec.containers,
        spec.init_containers,
        spec.resources,
        spec.overhead,
        spec.host_network,
        status.container_statuses + status.init_container_statuses,
        resize_infeasible,
    )


@shared
def _demand(
    containers: tuple[wire.Container, ...],
    init_containers: tuple[wire.Container, ...],
    pod_level: wire.Requirements | None,
    overhead: wire.Quantities | None,
    host_network: bool,
    statuses: tuple[wire.ContainerStatus, ...],
    resize_infeasible: bool,
) -> Demand:
    resized = {status.name: status for status in statuses}

    def running(container: wire.Container) -> Resources:
        wanted = _requests(container.resources)
        status = resized.get(container.name)
        if status is None or status.resources is None:
            return wanted
        actual = _largest(_millis(status.resources.requests), _millis(status.allocated_resources))
        return actual if resize_infeasible else _largest(wanted, actual)

    sidecars: Resources = {}
    peak: Resources = {}
    for container in init_containers:
        if container.restart_policy == "Always":
            sidecars = total([sidecars, running(container)])
        else:
            peak = _largest(peak, total([sidecars, _requests(container.resources)]))
    summed = _largest(peak, total([sidecars, *map(running, containers)]))
    if pod_level:
        # A pod-level limit becomes the request only where no container asks for that resource.
        summed = _millis(pod_level.limits) | summed | _millis(pod_level.requests)
    summed = total([summed, _millis(overhead)])

    lasting = containers + tuple(c for c in init_containers if c.restart_policy == "Always")
    ports = tuple(
        HostPort(number, port.protocol or "TCP", port.host_ip or ANY_ADDRESS)
        for container in lasting
        for port in container.ports
        if (number := port.host_port or (port.container_port if host_network else 0))
    )
    resources = {name: amount(name, count) for name, count in summed.items() if count > 0}
    return Demand(resources | {"pods": 1}, ports)


def _millis(quantities: wire.Quantities | None) -> dict[str, int]:
    return {name: millis(quantity) for name, quantity in (quantities or {}).items()}


def _requests(requirements: wire.Requirements | None) -> Resources:
    """Limits default into requests: the API server does that for pods, but not for templates."""
    if requirements is None:
        return {}
    return _millis(requirements.limits) | _millis(requirements.requests)


def _largest(left: Resources, right: Resources) -> dict[str, int]:
    return {name: max(left.get(name, 0), right.get(name, 0)) for name in {**left, **right}}
