"""Every figure that an operator can change. Durations are held in seconds."""

import re
from difflib import get_close_matches
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainSerializer,
    model_validator,
)
from pydantic.alias_generators import to_camel

from extender.model.daemonset import DaemonSet
from extender.model.duration import read_duration, spell_duration
from extender.model.names import DEFAULT_SCHEDULER
from extender.model.pod import Pod


def _split(value: object) -> object:
    """`a, b` and `["a", "b"]`, as a variable or a YAML scalar holds them, mean a list."""
    return re.findall(r"""[^\s,;\[\]"']+""", value) if isinstance(value, str) else value


def _word(value: object) -> object:
    return value.strip().lower() if isinstance(value, str) else value


def _namespace(name: str) -> str:
    name = name.strip().lower()
    if not re.fullmatch(r"\*|[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?", name):
        raise ValueError(f'{name[:64]!r} is neither a namespace nor "*"')
    return name


Duration = Annotated[float, BeforeValidator(read_duration), PlainSerializer(spell_duration)]
Period = Annotated[Duration, Field(gt=0, le=7 * 24 * 3600)]
Count = Annotated[int, Field(ge=1)]
Namespace = Annotated[str, AfterValidator(_namespace)]
Namespaces = Annotated[tuple[Namespace, ...], BeforeValidator(_split)]
Words = Annotated[tuple[str, ...], BeforeValidator(_split)]

# The scratch volumes that Istio and Linkerd inject.
_MESH_VOLUMES = (
    "istio-envoy",
    "istio-data",
    "workload-socket",
    "credential-socket",
    "workload-certs",
    "linkerd-*",
)


class Section(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, frozen=True, coerce_numbers_to_str=True)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        known = [to_camel(name) for name in cls.model_fields]
        for key in given:
            if key not in known:
                raise ValueError(f"unknown key {key!r}; did you mean {_nearest(str(key), known)}?")
        # A key with nothing after it, such as a section that is all comments, keeps its default.
        return {key: value for key, value in given.items() if value is not None}


def _nearest(key: str, known: list[str]) -> str:
    """The closest key here, or else one that belongs in another section."""
    paths = {
        to_camel(name): f"{section}.{to_camel(name)}"
        for section, values in Settings()
        if isinstance(values, Section)
        for name in type(values).model_fields
    } | {name: name for name in known}
    close = get_close_matches(key, known, 1, 0.75) or get_close_matches(key, paths, 1, 0)
    return repr(paths[close[0]])


class DaemonSettings(Section):
    hold_for: Namespaces = ("*",)
    evict_for: Namespaces = ()
    evict_after: Duration = 30
    min_priority: Annotated[int, Field(ge=-(2**31), lt=2**31)] = 0
    hold_expected: Period = 120
    hold_unproven: Period = 10
    hold_pending: Period = 600
    hold_after_eviction: Period = 60
    wait_for_whole: Duration = 60
    evictions_per_minute: Count = 10
    schedulers: Words = ("default-scheduler",)
    disposable_volumes: Words = _MESH_VOLUMES

    def evicts_for(self, namespace: str) -> bool:
        return "*" in self.evict_for or namespace in self.evict_for

    def rank(self, priority: int) -> int:
        return max(priority, self.min_priority)

    def are_spared_by(self, pod: Pod) -> bool:
        """Whether `minPriority` may keep this pod from preempting a daemon pod."""
        return 0 < pod.priority <= self.min_priority and not pod.never_preempts


class TabuSettings(Section):
    first_ban: Period = 10
    longest_ban: Period = 600
    trial: Period = 10
    avoid_after_rejection: Duration = 3600
    avoid_after_eviction: Duration = 600
    stuck_after: Period = 120
    poison_nodes: Count = 10
    black_hole_workloads: Count = 3
    black_hole_window: Period = 300
    black_hole_percent: Annotated[int, Field(ge=1, le=100)] = 10

    def backoff(self, repeats: int) -> float:
        """How long a ban lasts when it is this many in a row."""
        return min(self.first_ban * 2.0 ** min(repeats - 1, 32), self.longest_ban)

    def node_backoff(self, repeats: int) -> float:
        """For a black hole or a suspect. Each witness was a failure in a row, so it is longer."""
        return self.backoff(repeats + self.black_hole_workloads - 1)

    @model_validator(mode="after")
    def _bans_grow(self) -> Self:
        if self.first_ban > self.longest_ban:
            raise ValueError("firstBan must not exceed longestBan")
        return self


class ClusterSettings(Section):
    lease_namespace: Namespace = "kube-system"
    lease_duration: Annotated[Period, Field(ge=3)] = 15
    watch_timeout: Annotated[Period, Field(ge=3)] = 30


class RoutingSettings(Section):
    pods: Annotated[Literal["all", "troubled"], BeforeValidator(_word)] = "all"


class Settings(Section):
    dry_run: bool = False
    daemons: DaemonSettings = DaemonSettings()
    tabu: TabuSettings = TabuSettings()
    routing: RoutingSettings = RoutingSettings()
    cluster: ClusterSettings = ClusterSettings()

    def holds_for(self, daemonset: DaemonSet) -> bool:
        daemons, namespace = self.daemons, daemonset.reference.namespace
        # Room made without a hold would go straight to the next pending pod.
        chosen = not {"*", namespace}.isdisjoint(daemons.hold_for) or daemons.evicts_for(namespace)
        return chosen and not (daemonset.opted_out or daemonset.deleting)

    def serves(self, scheduler: str) -> bool:
        """Whether this scheduler asks the extender."""
        return (scheduler or DEFAULT_SCHEDULER) in self.daemons.schedulers

    @property
    def second_scheduler(self) -> str:
        """Where the webhook sends pods. Empty if we serve the default scheduler."""
        first = next(iter(self.daemons.schedulers), "")
        return "" if first == DEFAULT_SCHEDULER else first
