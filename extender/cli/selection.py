"""Picking objects and tabus from what was typed."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Annotated

import typer

from extender.cli.terminal import Failure
from extender.cluster.commands.carriers import Found, named
from extender.cluster.commands.inventory import Inventory, Listed
from extender.cluster.commands.reader import Reader
from extender.cluster.kinds import NODES, Kind
from extender.cluster.rights import Right, missing
from extender.model import wire
from extender.model.memory import Subject
from extender.model.workload import Reference

NodeOption = Annotated[str | None, typer.Option("--node", help="Only this node.")]
WorkloadOption = Annotated[
    str | None, typer.Option("--workload", help="Only this workload: NAME or KIND/NAME.")
]

_SHORT_NAMES = {
    "po": "pod",
    "no": "node",
    "ns": "namespace",
    "ds": "daemonset",
    "deploy": "deployment",
    "rs": "replicaset",
    "sts": "statefulset",
    "rc": "replicationcontroller",
    "cj": "cronjob",
}


def split_name(typed: str) -> tuple[str, str]:
    """The kind, if any, and the name in `web`, `deploy/web` or `deployments.apps/web`."""
    kind, _, name = typed.strip().lower().rpartition("/")
    kind = kind.partition(".")[0]
    return _SHORT_NAMES.get(kind, kind.removesuffix("s")), name


def name_of(kind: str, typed: str) -> str:
    given, name = split_name(typed)
    if given not in ("", kind) or not name.strip("."):
        hint = "" if kind == "node" else "; give the namespace with -n"
        raise Failure(f"expected NAME or {kind}/NAME, not {typed!r}{hint}")
    return name


def no_such_node(name: str, known: Iterable[str]) -> Failure:
    known = list(known)
    close = [n for n in known if n.startswith(f"{name}.")] or get_close_matches(name, known, 1, 0.8)
    return Failure(f"node {name!r} not found" + (f"; did you mean {close[0]}?" if close else ""))


async def find(
    reader: Reader,
    kinds: list[Kind[wire.Object]],
    namespace: str,
    typed: str,
    to: Collection[str] = (),
) -> Found:
    """The object that `NAME` or `KIND/NAME` means. `to` names any further rights needed on it."""
    given, name = split_name(typed)
    meant = [kind for kind in kinds if given in ("", kind.name.lower())]
    if not (meant and name.strip(".")):
        choices = ", ".join(kind.name.lower() for kind in kinds)
        raise Failure(
            f"expected NAME or KIND/NAME, not {typed!r}; KIND is one of {choices}, and the "
            "namespace is given with -n"
        )
    if found := await named(reader, meant, namespace, name):
        return found
    if refused := [kind for kind in meant if not reader.saw(kind, namespace)]:
        reader.refused.update(
            await missing(
                reader.client, [Right(v, k, namespace, name) for k in refused for v in to]
            )
        )
        raise Failure(f"missing RBAC rights: {reader.lacking}")
    what = meant[0].plural if len(meant) == 1 or meant[0].name == "Pod" else "workload"
    raise Failure(f'{what} "{name}" not found in namespace {namespace}')


@dataclass(frozen=True)
class Selection:
    node: str | None
    namespace: str | None
    workload: str | None

    def nodes(self, inventory: Inventory, reader: Reader, now: float) -> list[str]:
        """A node that has left the cluster may still be named in a list."""
        known = {*inventory.nodes, *(entry.node for entry in inventory.listed(now))}
        if self.node is None:
            return sorted(known)
        name = name_of("node", self.node)
        if name not in known and reader.saw(NODES):
            raise no_such_node(name, known)
        return [name]

    @property
    def takes_whole_nodes(self) -> bool:
        return self.namespace is None and self.workload is None

    def matches(self, inventory: Inventory, subject: Subject | Reference) -> bool:
        if not isinstance(subject, Reference):
            return self.workload is None and self.namespace in (None, subject.namespace or None)
        if self.namespace not in (None, subject.namespace or subject.name):
            return False
        if self.workload is None:
            return True
        kind, name = split_name(self.workload)
        return any(
            known.namespace
            and known.name == name
            and kind in ("", known.kind.lower().removesuffix("s"))
            for known in (subject, inventory.top(subject))
        )

    def listed(self, inventory: Inventory, nodes: Collection[str], now: float) -> list[Listed]:
        chosen = set(nodes)
        carriers = {carrier for carrier in inventory.lists if self.matches(inventory, carrier)}
        return [e for e in inventory.listed(now) if e.node in chosen and e.carrier in carriers]


def short(reference: Reference) -> str:
    """As `kubectl get -o name` has it, and as the commands take it."""
    return f"{reference.kind.lower()}/{reference.name}"
