"""Choosing the pods whose eviction makes room at the least cost."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence

from msgspec import Struct

from extender.model.budget import Budget
from extender.model.node import Node
from extender.model.pod import Pod
from extender.model.resources import Resources
from extender.policy.index import Index

MAX_VICTIMS = 3

# A set's cost is the sum of its pods' costs. Each weight outweighs any sum of those after it.
_STARTED, _ONE_MORE, _SOLE, _WHOLE_NODE = 10**18, 10**15, 10**12, 10**6


class _Candidate(Struct, gc=False):
    cost: int
    pod: Pod
    frees: Resources
    budget: Budget | None


class Planner:
    """Good for as long as the budgets it was given are."""

    def __init__(self, budgets: Iterable[Budget], is_sole: Callable[[Pod], bool]) -> None:
        self._is_sole = is_sole
        self._budgets = Index[str, str, Budget]()
        for budget in budgets:
            self._budgets.put(budget.namespace, budget.uid, budget)
        self._covering: dict[tuple[str, frozenset[tuple[str, str]]], list[Budget]] = {}

    def charged(self, pod: Pod) -> list[Budget]:
        """The budgets that the Eviction API would hold this pod's eviction against."""
        if not pod.started or pod.namespace not in self._budgets:
            return []
        key = (pod.namespace, frozenset(pod.labels.items()))
        if (budgets := self._covering.get(key)) is None:
            budgets = [b for b in self._budgets[pod.namespace].values() if b.covers(pod)]
            self._covering[key] = budgets
        if len(budgets) == 1 and not pod.ready and budgets[0].unready_are_free:
            return []
        return budgets

    def plan(
        self,
        node: Node,
        movable: Iterable[Pod],
        short: Resources,
        port_holders: Collection[Pod] = (),
        within_budgets: bool = True,
    ) -> tuple[Pod, ...]:
        """The best set of pods that covers `short` and includes the port holders, if any does."""
        # To the search, a port holder is a resource that only that pod frees.
        need = {**short, **{holder.uid: 1 for holder in port_holders}}
        candidates = []
        for pod in movable:
            frees = (
                {**pod.demand.resources, pod.uid: 1} if pod.uid in need else pod.demand.resources
            )
            budgets = self.charged(pod) if within_budgets else []
            budget = budgets[0] if budgets else None
            # The API refuses outright to evict a pod that two budgets cover.
            allowed = budget is None or (len(budgets) == 1 and budget.allowed > 0)
            if allowed and not need.keys().isdisjoint(frees):
                candidates.append(_Candidate(self._cost(pod, node), pod, frees, budget))
        candidates.sort(key=lambda candidate: (candidate.cost, candidate.pod.uid))

        for top in sorted({candidate.pod.priority for candidate in candidates}):
            pool = [candidate for candidate in candidates if candidate.pod.priority <= top]
            if best := _Search(pool, need).best:
                return tuple(candidate.pod for candidate in best)
        return ()

    def _cost(self, pod: Pod, node: Node) -> int:
        size = sum(
            min(count * _WHOLE_NODE // capacity, _WHOLE_NODE)
            for resource, count in pod.demand.resources.items()
            if resource != "pods" and (capacity := node.allocatable.get(resource))
        )
        return pod.started * _STARTED + _ONE_MORE + self._is_sole(pod) * _SOLE + size


class _Search:
    """Branch and bound over a pool sorted by cost.

    The last pod of a set is looked up rather than searched for, which keeps a node with 110
    different pods from costing 200,000 trials.
    """

    def __init__(self, pool: Sequence[_Candidate], need: Resources) -> None:
        self._pool = pool
        self._ladders = {resource: self._ladder(resource) for resource in need}
        self._charged = Counter[Budget | None]()
        """By budget, a bit mask of the candidates that it covers."""
        for index, candidate in enumerate(pool):
            self._charged[candidate.budget] |= 1 << index
        self.best: tuple[_Candidate, ...] = ()
        self._best_cost: float = float("inf")
        self._extend((), 0, need, (1 << len(pool)) - 1)

    def _ladder(self, resource: str) -> tuple[list[int], list[int]]:
        """The amounts freed, ascending, and for each a bit mask of who frees at least that."""
        rungs = sorted((c.frees.get(resource, 0), i) for i, c in enumerate(self._pool))
        masks = [0]
        for _, index in reversed(rungs):
            masks.append(masks[-1] | 1 << index)
        return [amount for amount, _ in rungs], masks[::-1]

    def _freeing(self, resource: str, least: int) -> int:
        amounts, masks = self._ladders[resource]
        return masks[bisect_left(amounts, least)]

    def _extend(
        self, chosen: tuple[_Candidate, ...], cost: int, need: Resources, eligible: int
    ) -> None:
        """`eligible` is a bit mask of those who may join; its lowest bit is the cheapest."""
        slots = MAX_VICTIMS - len(chosen)
        sufficient = eligible
        for resource, missing in need.items():
            if not eligible & self._freeing(resource, missing // slots):
                return  # Not even the largest of them, in every slot that is left.
            sufficient &= self._freeing(resource, missing)
        if sufficient and cost + (last := self._cheapest(sufficient)).cost < self._best_cost:
            self.best, self._best_cost = (*chosen, last), cost + last.cost

        while eligible and slots > 1:
            candidate = self._cheapest(eligible)
            eligible &= eligible - 1
            if cost + 2 * candidate.cost >= self._best_cost:
                break  # At least one more pod must follow, and none is cheaper than this.
            frees, budget = candidate.frees, candidate.budget
            if rest := {r: left for r, n in need.items() if (left := n - frees.get(r, 0)) > 0}:
                joined = (*chosen, candidate)
                spent = budget and sum(c.budget is budget for c in joined) >= budget.allowed
                others = eligible & ~self._charged[budget] if spent else eligible
                self._extend(joined, cost + candidate.cost, rest, others)

    def _cheapest(self, mask: int) -> _Candidate:
        return self._pool[(mask & -mask).bit_length() - 1]
