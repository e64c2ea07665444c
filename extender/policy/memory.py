"""Keeping the bans in step with the nodes' `memory` annotations, in both directions."""

from msgspec.structs import replace

from extender.model import names
from extender.model.memory import (
    MAX_ENTRIES,
    Likeness,
    NewerMemory,
    Subject,
    Tabu,
    UnreadableMemory,
    read_memory,
    write_memory,
)
from extender.model.node import Node
from extender.policy.bans import Bans
from extender.policy.notices import Notices
from extender.policy.settings import TabuSettings
from extender.policy.state import State

# Replicas date the same rejection differently, by their clocks and the lag of their watches.
_SKEW = 3.0


class Memory:
    def __init__(self, settings: TabuSettings, state: State, bans: Bans, notices: Notices) -> None:
        self._settings = settings
        self._state = state
        self._bans = bans
        self._notices = notices
        self._stored: dict[str, dict[Subject, Tabu]] = {}
        self._newer: set[str] = set()

    def read(self, node: Node, now: float) -> None:
        """Take in an annotation that has changed."""
        name = node.name
        self._newer.discard(name)
        self._bans.changed[name] = None
        before = self._stored.pop(name, {})
        try:
            stored = {tabu.subject: tabu for tabu in read_memory(node.memory)}
        except UnreadableMemory as error:
            if isinstance(error, NewerMemory):
                self._newer.add(name)
            message = f"Annotation {names.MEMORY} is ignored: {error}"
            self._notices.warn(node.reference, "UnreadableMemory", message)
            return
        if stored:
            self._stored[name] = stored

        # An entry that left a full annotation was pushed out by another, not forgotten.
        if len(stored) < MAX_ENTRIES:
            for subject, known in list(self._bans.by_node.of(name).items()):
                if subject not in stored and _was_removed(known, before, bool(stored), now):
                    self._bans.forget(name, subject, "had its tabu removed")
        for subject, tabu in stored.items():
            mine = self._bans.by_node.of(name).get(subject)
            if tabu == before.get(subject) or tabu.avoided_until <= now:
                continue
            if mine is None or (tabu.at > mine.at and not _same(tabu, mine)):
                self._bans.put(name, self._bounded(tabu, now))

    def drop(self, node: str) -> None:
        for subject in list(self._bans.by_node.of(node)):
            self._bans.forget(node, subject)
        self._bans.changed.pop(node, None)
        self._stored.pop(node, None)
        self._newer.discard(node)

    def suspects(self) -> list[str]:
        """Nodes whose annotation may be out of date, longest waiting first."""
        return list(self._bans.changed)

    def unsaved(self, name: str) -> tuple[Node, str | None] | None:
        """The node and the value to write. It stays a suspect until the watch shows the write."""
        wanted = sorted(self._bans.by_node.of(name).values(), key=_importance)[:MAX_ENTRIES]
        stored = self._stored.get(name, {})
        saved = len(wanted) == len(stored) and all(
            tabu.subject in stored and _same(tabu, stored[tabu.subject]) for tabu in wanted
        )
        if saved or name in self._newer or name not in self._state.nodes:
            self._bans.changed.pop(name, None)
            return None
        return self._state.nodes[name], write_memory(wanted)

    def _bounded(self, tabu: Tabu, now: float) -> Tabu:
        """Whatever the annotation says, no ban outlasts the longest that we would impose."""
        latest = now + self._settings.longest_ban + _SKEW
        return replace(
            tabu,
            at=min(tabu.at, now + _SKEW),
            forbidden_until=min(tabu.forbidden_until, latest),
            avoided_until=min(tabu.avoided_until, latest + self._settings.avoid_after_rejection),
        )


def _was_removed(tabu: Tabu, before: dict[Subject, Tabu], others_stay: bool, now: float) -> bool:
    """Whether a tabu that the annotation lacks was taken out, rather than not yet written."""
    if removed := before.get(tabu.subject):
        return tabu.at <= removed.at + _SKEW
    # Removing the whole annotation also removes what had not fitted in it.
    return len(before) == MAX_ENTRIES and not others_stay and tabu.at < now - _SKEW


def _same(left: Tabu, right: Tabu) -> bool:
    return (
        left.repeats == right.repeats
        and left.floor == right.floor
        and abs(left.at - right.at) <= _SKEW
    )


def _importance(tabu: Tabu) -> tuple[bool, float]:
    return not isinstance(tabu.subject, Likeness), -tabu.forbidden_until
