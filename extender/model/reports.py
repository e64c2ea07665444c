"""What the policy reports to commands and pages, in the shapes that `-o json` prints."""

from collections.abc import Iterable, Mapping
from datetime import datetime
from enum import StrEnum
from typing import Literal

from msgspec import Struct
from pydantic import BaseModel, ConfigDict
from pydantic.alias_generators import to_camel

from extender.model.evictions import Obstacle
from extender.model.objection import Cause
from extender.model.pod import Pod
from extender.model.resources import Resources


class Report(BaseModel):
    model_config = ConfigDict(
        alias_generator=to_camel, validate_by_name=True, serialize_by_alias=True
    )


class Reason(Report):
    effect: Literal["forbidden", "avoided", "outweighed", "no-preemption"]
    rule: Cause
    evidence: str
    until: datetime | None
    nodes: list[str]


class Explanation(Report):
    pod: str
    workload: str
    bound_to: str | None
    in_force: bool
    """False if the pod's scheduler does not ask the extender, and in a dry run."""
    objections: list[Reason]
    other_nodes: int
    """How many nodes the extender has nothing against. The scheduler's own rules still apply."""
    notes: list[str]


class StuckBy(StrEnum):
    """Why a DaemonSet has no running pod on a node."""

    SHORT = "short-of-resources"
    PORT = "host-port"
    BUDGET = "blocking-budget"
    TOO_LARGE = "too-large"
    STRANDED = "admission-selector"
    LOOSENED = "admission-loosened"
    NO_POD = "pod-refused"
    EXCLUDED = "excluded"
    FAILED = "pod-failed"
    GATED = "gated"
    FREEING = "terminating-pods"
    LINGERING = "stuck-terminating"
    PREEMPTS = "preempts"
    DISPLACES = "displaces-daemon"
    UNSEEN = "no-scheduler"
    UNEXAMINED = "not-examined"
    OTHER = "other"

    @property
    def is_stuck(self) -> bool:
        """False where the pod needs no help, or none was meant to be there."""
        return self not in (StuckBy.LOOSENED, StuckBy.FREEING, StuckBy.PREEMPTS)


class Finding(Struct, frozen=True, gc=False):
    """About one node. Like findings are reported as one Problem."""

    node: str
    cause: StuckBy
    detail: str = ""
    """The same for all nodes with the same trouble, so that they can be grouped."""
    short: Resources = {}
    victims: tuple[Pod, ...] = ()
    veto: str = ""
    """Why nothing is evicted for this pod on this node; with `victims`, for now."""
    obstacles: Mapping[Obstacle, int] = {}
    """Where no set of victims would do, how many pods each kept out of one."""
    preempted: tuple[Pod, ...] = ()
    """By the scheduler; `victims` are the extender's."""


class Problem(Report):
    cause: StuckBy
    stuck: bool
    summary: str
    nodes: list[str]
    would_move: dict[str, list[str]]
    """By node, the pods to evict."""
    moves: str
    next_step: str


class Preemption(Report):
    """Where the scheduler makes the room itself."""

    victims: dict[str, list[str]]
    """By node."""
    cost: str


class Health(Report):
    namespace: str
    name: str
    nodes: int
    """How many the template selects."""
    stuck: int
    problems: list[Problem]
    preemption: Preemption | None
    warnings: list[str]
    notes: list[str]


class Daemons(Report):
    predicted: bool
    stuck: int
    """Daemon pods, in all."""
    items: list[Health]
    notes: list[str]


def some(items: Iterable[str], most: int = 3) -> str:
    listed = list(items)
    rest = f" and {len(listed) - most} more" if len(listed) > most else ""
    return ", ".join(listed[:most]) + rest


def count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"
