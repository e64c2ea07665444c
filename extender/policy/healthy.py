"""The replicas of one revision that run well.

Each pod in trouble is judged against them, again and again. When a release of thousands goes wrong,
a walk over its pods for each of them would take seconds.
"""

import math
from bisect import bisect_left, bisect_right, insort
from collections.abc import Iterator
from operator import attrgetter

from extender.model.pod import CALM_AFTER, Pod

_ORDER = attrgetter("bound_at", "uid")


class HealthyReplicas:
    def __init__(self) -> None:
        self.told_of = 0
        """How many of the revision's pods there are, well or not."""
        self._well: list[Pod] = []
        self._up: dict[str, Pod] = {}
        """Those that will run well once their last crash is long enough ago."""
        self._next_calm = math.inf

    def add(self, pod: Pod) -> None:
        self.told_of += 1
        if pod.runs_well(math.inf) and not pod.deleting:
            if pod.crashed_at > 0:
                self._up[pod.uid] = pod
                self._next_calm = min(self._next_calm, pod.crashed_at + CALM_AFTER)
            else:
                insort(self._well, pod, key=_ORDER)

    def remove(self, pod: Pod) -> None:
        self.told_of -= 1
        self._up.pop(pod.uid, None)
        place = bisect_left(self._well, _ORDER(pod), key=_ORDER)
        if place < len(self._well) and self._well[place].uid == pod.uid:
            del self._well[place]

    def latest_first(self, bound_by: float, now: float) -> Iterator[Pod]:
        if now >= self._next_calm:
            for pod in [pod for pod in self._up.values() if pod.runs_well(now)]:
                insort(self._well, self._up.pop(pod.uid), key=_ORDER)
            crashes = (pod.crashed_at for pod in self._up.values())
            self._next_calm = min(crashes, default=math.inf) + CALM_AFTER
        end = bisect_right(self._well, bound_by, key=attrgetter("bound_at"))
        return map(self._well.__getitem__, reversed(range(end)))
