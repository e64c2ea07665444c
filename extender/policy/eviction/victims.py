"""Who may be evicted. An eviction never takes a service down, and never loses data."""

from fnmatch import fnmatchcase

from extender.model.budget import Budget
from extender.model.evictions import Obstacle
from extender.model.pod import Pod
from extender.model.settings import Settings
from extender.model.workload import Workload
from extender.policy.state import State

_REPLICATED = ("ReplicaSet", "ReplicationController", "StatefulSet")
_SYSTEM_CRITICAL = 2_000_000_000


class Victims:
    """Remembers what it has worked out, so make a new one after the state has changed."""

    def __init__(self, settings: Settings, state: State) -> None:
        self._settings = settings
        self._state = state
        self._counts: dict[Workload, tuple[int, int]] = {}

    def obstacle(self, pod: Pod, rank: int) -> Obstacle | None:
        owner = self._state.owner(pod.workload)
        if owner is None or owner.kind not in _REPLICATED:
            return Obstacle.NOT_A_REPLICA
        if pod.priority > rank or pod.priority >= _SYSTEM_CRITICAL:
            return Obstacle.PRIORITY
        if pod.consent is False:
            return Obstacle.MARKED
        if pod.has_claim:
            return Obstacle.CLAIM
        if owner.sets_node_name or pod.placement.names_one_node:
            return Obstacle.PINNED
        # Another scheduler would ignore the hold, and put the replacement straight back.
        if not self._settings.serves(pod.scheduler):
            return Obstacle.OTHER_SCHEDULER
        if not pod.consent and self._has_data(pod):
            return Obstacle.LOCAL_STORAGE
        if not pod.consent and owner.desired < 2:
            return Obstacle.ONLY_REPLICA

        bound, ready = self._count(pod.workload)
        if self._state.sampled is not None:
            bound, ready = max(bound, owner.ready + 1), owner.ready
        if not pod.ready:
            # It serves nobody now, but may be the workload's only hope.
            return None if pod.consent or bound > 1 else Obstacle.NOT_ALL_READY
        # The controller's count may be behind its pods, and a Deployment may be mid-rollout.
        top = self._state.owner(owner.parent) if owner.parent else owner
        if top is None or min(ready, owner.ready) < owner.desired or top.ready < top.desired:
            return Obstacle.NOT_ALL_READY
        return None

    def _has_data(self, pod: Pod) -> bool:
        disposable = self._settings.daemons.disposable_volumes
        return pod.has_run and any(
            not any(fnmatchcase(name, glob) for glob in disposable) for name in pod.local_volumes
        )

    def is_only_replica(self, pod: Pod) -> bool:
        owner = self._state.owner(pod.workload)
        return pod.ready and owner is not None and owner.desired < 2

    def _count(self, workload: Workload) -> tuple[int, int]:
        """Its pods that have a node, and those that are Ready."""
        if workload not in self._counts:
            # A pod that is marked as a disruption's target is about to be deleted.
            pods = [p for p in self._state.replicas(workload) if p.node and not p.disrupted]
            self._counts[workload] = len(pods), sum(pod.ready for pod in pods)
        return self._counts[workload]

    def budgets(self, pod: Pod) -> list[Budget]:
        """Those that the Eviction API would hold this pod's eviction against."""
        found = [] if pod.phase == "Pending" else self._state.budgets_of(pod)
        return [] if len(found) == 1 and not pod.ready and found[0].unready_are_free else found
