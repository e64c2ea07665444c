"""The record kept for each PodDisruptionBudget."""

from typing import ClassVar

from msgspec import Struct

from extender.model import wire
from extender.model.placement import equalities, is_equality, satisfies
from extender.model.pod import Pod


class Budget(Struct, frozen=True, gc=False, cache_hash=True):
    kind: ClassVar[str] = "PodDisruptionBudget"

    uid: str
    namespace: str
    name: str
    selector: tuple[wire.Expression, ...] | None
    """None selects no pod; empty selects all."""
    allowed: int
    unready_are_free: bool

    @property
    def key(self) -> str:
        return self.uid

    @property
    def anchor(self) -> tuple[str, ...]:
        """Its namespace, and a label that every pod it covers must have, if there is one."""
        needed = next(filter(is_equality, self.selector or ()), None)
        return (self.namespace, needed.key, needed.values[0]) if needed else (self.namespace,)

    def covers(self, pod: Pod) -> bool:
        return (
            self.selector is not None
            and pod.namespace == self.namespace
            and all(satisfies(pod.labels, expression) for expression in self.selector)
        )

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}"


def read_budget(budget: wire.Budget) -> Budget:
    metadata, selector, status = budget.metadata, budget.spec.selector, budget.status
    current = status.observed_generation >= metadata.generation
    return Budget(
        metadata.uid,
        metadata.namespace,
        metadata.name,
        equalities(selector.match_labels) + selector.match_expressions if selector else None,
        allowed=max(status.disruptions_allowed, 0) if current else 0,
        unready_are_free=budget.spec.unhealthy_pod_eviction_policy == "AlwaysAllow"
        or status.current_healthy >= status.desired_healthy > 0,
    )
