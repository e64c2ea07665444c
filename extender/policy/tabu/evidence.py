"""What one pod's trouble says about its node. A false accusation is worse than a missed one."""

import itertools
import math
from dataclasses import dataclass
from enum import Enum

from extender.model.objection import Cause
from extender.model.pod import CALM_AFTER, POD_AFFINITY, PlacedBy, Pod
from extender.model.resources import Resources
from extender.model.status import Fault
from extender.policy.state import State
from extender.policy.tabu.blackholes import ALLOCATION_FAILURES

OWN_FAULTS = (Fault.IMAGE, Fault.CONFIG, Fault.OUT_OF_MEMORY)

_TOGETHER = 2.0
"""Pods bound within this time of each other met the same Secrets, registry and databases."""


class Stage(Enum):
    START = "start"
    RUN = "run"

    @staticmethod
    def of(trouble: str) -> "Stage":
        return Stage.RUN if trouble in (Fault.CRASH.value, Fault.EXIT.value) else Stage.START


@dataclass(slots=True)
class Strike:
    pod: Pod
    cause: Cause
    at: float
    bound: float
    redeemed: bool = False
    """A later pod of its workload has done well on another node."""

    @property
    def trouble(self) -> str:
        return self.pod.reason if self.cause is Cause.REJECTED else self.pod.trouble

    @property
    def stage(self) -> Stage:
        return Stage.of(self.trouble)

    @property
    def is_plain_exit(self) -> bool:
        return self.cause is Cause.FAILED and self.stage is Stage.RUN

    @property
    def size(self) -> Resources:
        """The part of the pod's requests that may have had to do with it."""
        demand = self.pod.demand
        if self.trouble in ALLOCATION_FAILURES:
            return demand.resources
        names = (*demand.extended, self.trouble.removeprefix("OutOf"))
        return {name: demand.resources[name] for name in names if name in demand.resources}

    @property
    def can_be_provoked(self) -> bool:
        """By a pod's spec or program, on a healthy node."""
        if self.cause is Cause.REJECTED:
            of_the_node = (*ALLOCATION_FAILURES, "Evicted", "NodeShutdown")
            return not (self.trouble.startswith("OutOf") or self.trouble in of_the_node)
        return self.stage is Stage.RUN or self.pod.fault is Fault.COMMAND

    def is_ongoing(self, state: State, now: float) -> bool:
        pod = state.pods.get(self.pod.uid)
        if pod is None or pod.finished or pod.deleting or pod.fault in OWN_FAULTS:
            return False
        return not pod.has_run or pod.is_crash_looping(now)

    def witness(self, state: State, now: float) -> str | None:
        """Whose word this is, so that related pods count once. None if it proves nothing yet."""
        pod, key = self.pod, state.top(self.pod.workload).key
        if self.is_plain_exit:
            return None
        if self.cause is Cause.REJECTED or pod.fault is Fault.START or self.redeemed:
            return key
        # A device's hook is what fails in a container that asks for one.
        if pod.fault is Fault.COMMAND and pod.demand.extended:
            return key
        if pod.fault is None and self.cause is Cause.STUCK and not pod.needs_objects:
            return key
        # A missing Secret, a wrong command and a bad release all look like this.
        settled = max(now - CALM_AFTER, pod.bound_at + _TOGETHER)
        bound_by = settled if self.stage is Stage.RUN else math.inf
        if (sibling := state.well_elsewhere(pod, pod.node, now, bound_by)) is None:
            return None
        # An older one may have started before the namespace lost something that they all need.
        return key if sibling.bound_at >= pod.bound_at - _TOGETHER else pod.namespace


def was_pinned(pod: Pod, state: State) -> bool:
    """Whether its owner chose the node."""
    owner, placement = state.owner(pod.workload), pod.placement
    if (
        pod.placed_by is PlacedBy.CREATOR
        or (owner.sets_node_name if owner else pod.placed_by is PlacedBy.UNKNOWN)
        or pod.other_constraint == POD_AFFINITY
        or placement.names_one_node
    ):
        return True
    if not (placement.required or placement.terms):
        return False
    selected = (n for n in state.nodes.values() if placement.selects(n.name, n.labels))
    return len(list(itertools.islice(selected, 2))) < 2
