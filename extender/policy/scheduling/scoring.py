"""Which nodes score 0.

At the extender's weight, 10 against 0 outweighs every score of the scheduler's own. So there are
no scores in between, and where spreading has a say the nodes tie and the scheduler decides.
"""

import math
from collections import Counter
from collections.abc import Callable

from extender.model.candidates import Candidates
from extender.model.objection import Cause, Objection, Objections, Weight
from extender.model.placement import HOSTNAME, ZONE
from extender.model.pod import Pod
from extender.policy.state import State

BEST, WORST = 10, 0

_CROWDED = Objection(
    Cause.SPREADING, Weight.SOFT, math.inf, "has more of the replicas than an avoided node does"
)


def worst_nodes(
    state: State, pod: Pod, candidates: Candidates, avoided: Objections, unseen: int
) -> Objections:
    """`unseen` replicas have been passed but not yet seen bound, so they could be anywhere."""
    clear = {name for name in candidates.names if name not in avoided}
    lightest = min(objection.weight for objection in avoided.values())
    if clear and lightest is not Weight.SOFT:
        return avoided
    soft = {name for name, objection in avoided.items() if objection.weight is Weight.SOFT}
    if clear and (best := _no_more_crowded(state, pod, clear, soft, unseen)):
        return avoided | dict.fromkeys(clear - best, _CROWDED)
    return {name: why for name, why in avoided.items() if why.weight > lightest}


def _no_more_crowded(
    state: State, pod: Pod, best: set[str], worse: set[str], unseen: int
) -> set[str]:
    """Those of `best` that may score above all the others without working against spreading."""
    placed = [p.node for p in state.replicas(pod.workload) if p.node and p.uid != pod.uid]
    if not (placed or unseen):
        return best
    keys = {HOSTNAME, ZONE, *pod.placement.spread_keys}
    domains = [_domain(state, key) for key in keys]
    counts = [Counter(map(domain, placed)) for domain in domains]
    # A node that drops out for its host may be in the emptiest zone, so it is compared in turn.
    while best and worse:
        kept = best
        for domain, count in zip(domains, counts, strict=True):
            worse_domains = set(map(domain, worse))
            least = min(count[name] for name in worse_domains)
            shared = worse_domains if len(worse_domains) == 1 else set()
            if unseen <= least:
                crowded = {name for name, n in count.items() if n + unseen > least} - shared
                kept = {node for node in kept if domain(node) not in crowded} if crowded else kept
            else:
                kept = {node for node in kept if domain(node) in shared}
        best, worse = kept, best - kept
    return best


def _domain(state: State, key: str) -> Callable[[str], str | None]:
    if key == HOSTNAME:
        return str
    nodes = state.nodes
    return lambda name: nodes[name].labels.get(key) if name in nodes else None
