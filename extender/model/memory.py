"""A tabu, and its stored form in a node's `memory` annotation (see docs/reference.md)."""

from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from extender.model import wire
from extender.model.quantity import spell
from extender.model.resources import Demand, Resources, describe, read_resources
from extender.model.workload import Workload

VERSION = 1
MAX_ENTRIES = 32
_LAST_MOMENT = datetime(9999, 12, 31, tzinfo=UTC).timestamp()


class Likeness(Struct, frozen=True, gc=False):
    """Pods that ask for exactly these extended resources: whom a black hole is closed to."""

    extended: tuple[str, ...]


Subject = Workload | Likeness


class Tabu(Struct, frozen=True, gc=False):
    subject: Subject
    cause: str
    repeats: int
    """Bans in a row; 0 once a pod has been admitted again."""
    at: float
    """When `repeats` last changed."""
    forbidden_until: float
    avoided_until: float
    floor: Resources | None = None
    """For a black hole, the smallest pod it is closed to."""

    def covers(self, demand: Demand) -> bool:
        return not self.floor or all(
            demand.resources.get(resource, 0) >= least for resource, least in self.floor.items()
        )

    @property
    def whom(self) -> str:
        if isinstance(self.subject, Workload):
            return str(self.subject)
        return f"pods with at least {describe(self.floor)}" if self.floor else "all pods"


class UnreadableMemory(ValueError):
    pass


class NewerMemory(UnreadableMemory):
    """Written by a later release, so not ours to change."""


Moment = Annotated[datetime, Meta(tz=True)]


class _Workload(wire.Fields, frozen=True):
    api_version: str
    kind: str
    namespace: str
    name: str
    uid: str
    revision: str = ""


class _Entry(wire.Fields, frozen=True, kw_only=True):
    workload: _Workload | None = None
    pods_like: wire.Quantities | None = None
    cause: Annotated[str, Meta(max_length=512)]
    repeats: Annotated[int, Meta(ge=0)]
    at: Moment
    forbidden_until: Moment
    avoided_until: Moment


class _Header(wire.Fields, frozen=True):
    version: Annotated[int, Meta(ge=1)]


class _Document(_Header, frozen=True):
    entries: Annotated[list[_Entry], Meta(max_length=MAX_ENTRIES)]


def read_memory(value: str | None) -> list[Tabu]:
    if not value:
        return []
    try:
        version = msgspec.json.decode(value, type=_Header).version
        if version <= VERSION:
            return [_tabu(entry) for entry in msgspec.json.decode(value, type=_Document).entries]
    except (ValueError, RecursionError, OverflowError) as error:
        raise UnreadableMemory(str(error)[:256]) from None
    raise NewerMemory(f"version {version} is newer than this release's {VERSION}")


def write_memory(tabus: Iterable[Tabu]) -> str | None:
    """The annotation's value, or None if there should be no annotation."""
    entries = [_entry(tabu) for tabu in tabus]
    return msgspec.json.encode(_Document(VERSION, entries)).decode() if entries else None


def _tabu(entry: _Entry) -> Tabu:
    subject: Subject
    if entry.workload and entry.pods_like is None:
        subject, floor = Workload(*msgspec.structs.astuple(entry.workload)), None
    elif entry.pods_like is not None and not entry.workload:
        floor = read_resources(entry.pods_like)
        subject = Likeness(Demand(floor).extended)
    else:
        raise ValueError("an entry needs either `workload` or `podsLike`")
    return Tabu(
        subject,
        entry.cause,
        entry.repeats,
        entry.at.timestamp(),
        entry.forbidden_until.timestamp(),
        entry.avoided_until.timestamp(),
        floor,
    )


def _entry(tabu: Tabu) -> _Entry:
    subject = tabu.subject
    workload = like = None
    if isinstance(subject, Workload):
        workload = _Workload(*msgspec.structs.astuple(subject))
    else:
        like = dict[str, wire.Quantity]((r, spell(r, n)) for r, n in (tabu.floor or {}).items())
    return _Entry(
        workload=workload,
        pods_like=like,
        cause=tabu.cause,
        repeats=tabu.repeats,
        at=moment(int(tabu.at)),  # Rounded up, its echo would seem newer than what came after.
        forbidden_until=moment(tabu.forbidden_until),
        avoided_until=moment(tabu.avoided_until),
    )


def moment(seconds: float) -> datetime:
    return datetime.fromtimestamp(round(min(max(seconds, 0), _LAST_MOMENT)), UTC)
