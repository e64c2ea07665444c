"""What admission does to a DaemonSet's pods, learned by comparing one with its template."""

import copy
from collections.abc import Sequence
from typing import Any

import msgspec
from msgspec import Struct

from extender.model.daemonset import DaemonSet
from extender.model.placement import Placement, is_equality, spell_expression
from extender.model.pod import Pod
from extender.model.resources import Demand, HostPort, Resources, minus, total
from extender.model.wire import REQUIRED, Expression, Toleration


class Changes(Struct, frozen=True, gc=False):
    """How a pod differs from the template that it was made from."""

    resources: Resources
    ports: tuple[HostPort, ...]
    added: tuple[Expression, ...]
    dropped: tuple[Expression, ...]
    tolerations: tuple[Toleration, ...]
    priority: int
    polite: bool

    def demand(self, daemonset: DaemonSet) -> Demand:
        resources = total([daemonset.demand.resources, self.resources])
        return Demand(
            {name: count for name, count in resources.items() if count > 0},
            daemonset.demand.ports + self.ports,
        )

    def placement(self, daemonset: DaemonSet) -> Placement:
        template = daemonset.placement
        kept = tuple(e for e in template.required if e not in self.dropped)
        return Placement(kept + self.added, template.terms, template.tolerations + self.tolerations)

    @property
    def narrowing(self) -> str:
        return ", ".join(map(spell_expression, self.added))

    @property
    def loosening(self) -> str:
        return ", ".join(
            [f"drops the selector {spell_expression(e)}" for e in self.dropped]
            + [f"adds a toleration of {t.key or 'every taint'}" for t in self.tolerations]
        )


UNCHANGED = Changes({}, (), (), (), (), 0, False)


def compare(daemonset: DaemonSet, pod: Pod) -> Changes:
    template, admitted = daemonset.placement, pod.placement
    return Changes(
        resources=minus(pod.demand.resources, daemonset.demand.resources),
        ports=tuple(port for port in pod.demand.ports if port not in daemonset.demand.ports),
        added=tuple(e for e in admitted.required if e not in template.required),
        dropped=tuple(e for e in template.required if e not in admitted.required),
        tolerations=tuple(t for t in admitted.tolerations if t not in template.tolerations),
        priority=pod.priority,
        polite=pod.polite,
    )


def narrowing_patch(spec: dict[str, Any], added: Sequence[Expression]) -> list[dict[str, Any]]:
    """A JSON patch that puts what admission added into a DaemonSet whose pod spec is `spec`."""
    values: dict[str, Any] = {}
    if pairs := {e.key: e.values[0] for e in added if is_equality(e)}:
        values["nodeSelector"] = spec.get("nodeSelector", {}) | pairs
    if expressions := [msgspec.to_builtins(e) for e in added if not is_equality(e)]:
        values["affinity"] = affinity = copy.deepcopy(spec.get("affinity", {}))
        required = affinity.setdefault("nodeAffinity", {}).setdefault(REQUIRED, {})
        for term in required.setdefault("nodeSelectorTerms", [{}]):  # Any one term would do.
            term.setdefault("matchExpressions", []).extend(expressions)
    return [
        {"op": "add", "path": f"/spec/template/spec/{key}", "value": value}
        for key, value in values.items()
    ]


class Admissions:
    """The changes last seen for each DaemonSet. They outlive the template they were seen on."""

    def __init__(self) -> None:
        self._newest: dict[str, Pod] = {}
        self._changes: dict[str, Changes] = {}

    def of(self, daemonset: DaemonSet) -> Changes:
        if changes := self._changes.get(daemonset.uid):
            return changes
        if newest := self._newest.get(daemonset.uid):
            return Changes({}, (), (), (), (), newest.priority, newest.polite)
        return UNCHANGED

    def ever_admitted(self, daemonset: DaemonSet) -> bool:
        return daemonset.uid in self._newest

    def see_pod(self, pod: Pod, daemonset: DaemonSet | None) -> bool:
        """Take in a new daemon pod, and say whether that changed what is known."""
        newest = self._newest.get(pod.workload.uid)
        if newest and _age_order(pod) < _age_order(newest):
            return False
        self._newest[pod.workload.uid] = pod
        return (daemonset is not None and self.see_template(daemonset)) or newest is None

    def see_template(self, daemonset: DaemonSet) -> bool:
        newest = self._newest.get(daemonset.uid)
        if newest is None or newest.template_generation != daemonset.template_generation:
            return False
        before = self._changes.get(daemonset.uid)
        self._changes[daemonset.uid] = compare(daemonset, newest)
        return self._changes[daemonset.uid] != before

    def forget(self, uid: str) -> None:
        self._newest.pop(uid, None)
        self._changes.pop(uid, None)


def _age_order(pod: Pod) -> tuple[float, str]:
    """Creation times are whole seconds, so the template's generation breaks ties."""
    return pod.created, pod.template_generation.zfill(20)
