"""Pods left with no node, and when the scheduler must be told to try them again.

The scheduler retries a refused pod on any cluster event, but the end of a refusal is not one.
A single change to a node wakes every such pod, so one alarm serves them all.
"""

import math

from extender.policy.objection import Objections, Rule


class Wakeups:
    def __init__(self) -> None:
        self._waiting: set[str] = set()
        self._rules: set[Rule] = set()
        self._alarm = math.inf
        self._brief: dict[str, Objections] = {}

    def __len__(self) -> int:
        return len(self._waiting)

    def refused(self, uid: str, objections: Objections) -> None:
        self._waiting.add(uid)
        for node, objection in objections.items():
            self._rules.add(objection.rule)
            if objection.until < self._alarm:
                self._alarm = objection.until
            if objection.brief and uid not in self._brief:
                self._brief[uid] = {node: objection}

    def take_brief(self, uid: str) -> Objections:
        """A brief refusal from the pod's last `/filter`, for the `/preempt` that follows it."""
        return self._brief.pop(uid, {})

    def wake(self, uid: str) -> None:
        self._waiting.add(uid)
        self._alarm = 0

    def lift(self, *rules: Rule) -> None:
        """A refusal under one of these rules has ended before its deadline."""
        if not self._rules.isdisjoint(rules):
            self._alarm = 0

    def forget(self, uid: str) -> None:
        self._brief.pop(uid, None)
        if uid in self._waiting:
            self._waiting.remove(uid)
            if not self._waiting:
                self._clear()

    def take_due(self, now: float) -> set[str]:
        """The pods to wake now. Those that are refused again will come back by themselves."""
        if now < self._alarm:
            return set()
        due = self._waiting
        self._clear()
        return due

    def _clear(self) -> None:
        self._waiting, self._rules, self._alarm = set(), set(), math.inf
