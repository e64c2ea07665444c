"""Every tabu that is written down: in the nodes' memory, and in users' node lists."""

import asyncio
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from extender.cluster.commands.carriers import CARRIERS, reference_to
from extender.cluster.commands.reader import Reader, read_each
from extender.cluster.kinds import NODES, Kind
from extender.model import wire
from extender.model.node import Node, read_node
from extender.model.nodelists import Listing, NodeLists, lists_in
from extender.model.objection import Cause
from extender.model.workload import Reference, parent_of


class Listed(NamedTuple):
    """One entry of a `forbid-nodes` or `avoid-nodes` annotation."""

    carrier: Reference
    rule: Cause
    node: str
    listing: Listing


@dataclass
class Inventory:
    nodes: dict[str, Node] = field(default_factory=dict)
    lists: dict[Reference, NodeLists] = field(default_factory=dict)
    parents: dict[str, Reference] = field(default_factory=dict)

    def top(self, workload: Reference) -> Reference:
        return self.parents.get(workload.key, workload)

    def listed(self, now: float) -> Iterator[Listed]:
        for carrier in sorted(self.lists, key=str):
            lists = self.lists[carrier]
            for rule, nodes in (Cause.FORBID_NODES, lists.forbid), (Cause.AVOID_NODES, lists.avoid):
                for node, listing in nodes.items():
                    if now < listing.until:
                        yield Listed(carrier, rule, node, listing)


async def take_inventory(reader: Reader, namespace: str = "") -> Inventory:
    inventory = Inventory()

    async def load_nodes() -> None:
        inventory.nodes = {
            node.name: node for node in read_each(read_node, await reader.all(NODES))
        }

    async def load(kind: Kind[wire.Object]) -> None:
        if namespace and kind.name == "Namespace":  # Its users may get it, but list none.
            found = list(filter(None, [await reader.one(kind, "", namespace)]))
        else:
            found = await reader.all(kind, namespace)
        for metadata in (item.metadata for item in found):
            reference = reference_to(kind, metadata)
            if parent := parent_of(reference, metadata):
                inventory.parents[reference.key] = parent
            is_copy = parent and parent.kind == "Deployment"
            if not is_copy and (lists := lists_in(metadata.annotations)):
                inventory.lists[reference] = lists

    await asyncio.gather(load_nodes(), *map(load, CARRIERS.values()))
    return inventory
