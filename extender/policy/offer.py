"""The nodes that the scheduler offers for a pod."""

from collections.abc import Callable, Set
from functools import cached_property


class Offer:
    """Reads the names only if a rule asks, which for most pods none does."""

    def __init__(self, read: Callable[[], list[str]]) -> None:
        self._read = read

    @cached_property
    def names(self) -> list[str]:
        return self._read()

    @cached_property
    def _set(self) -> set[str]:
        return set(self.names)

    def among(self, nodes: Set[str]) -> Set[str]:
        """Those of `nodes` that are on offer."""
        return nodes & self._set if nodes else nodes

    def is_covered_by(self, nodes: Set[str]) -> bool:
        return all(name in nodes for name in self.names)
