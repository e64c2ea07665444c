"""Why a pod should not go to a node."""

from enum import StrEnum

from msgspec import Struct

from extender.model.names import APP


class Rule(StrEnum):
    # These refuse a node.
    FORBID_NODES = "forbid-nodes"
    BAN = "ban"
    BLACK_HOLE = "black-hole"
    TRIAL = "trial"
    PACING = "pacing"
    HOLD = "hold"
    IN_FLIGHT = "in-flight"
    # These only score it low.
    AVOID_NODES = "avoid-nodes"
    REJECTED = "rejected"
    PRESSURE = "pressure"
    EVICTED = "evicted"


# Constant, because the scheduler writes them into the pod's status, and a status that differs
# each time wakes the pod in a loop. It prints each after a count of nodes.
MESSAGES = {
    rule: f"node(s) {text} ({APP})"
    for rule, text in {
        Rule.FORBID_NODES: "were listed in forbid-nodes",
        Rule.BAN: "recently rejected this workload",
        Rule.BLACK_HOLE: "recently failed to allocate for pods like this",
        Rule.TRIAL: "were being tried by another pod after a rejection",
        Rule.PACING: "were withheld because many nodes rejected this workload",
        Rule.HOLD: "had their room held for a DaemonSet pod",
        Rule.IN_FLIGHT: "owed a DaemonSet pod and had other pods on the way",
    }.items()
}


class Objection(Struct, frozen=True, gc=False):
    rule: Rule
    until: float
    evidence: str
    brief: bool = False
    """It will pass so soon that preempting for the pod would be waste."""


Objections = dict[str, Objection]
"""By node."""
