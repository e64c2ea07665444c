"""What each change in the cluster means to the parts of the policy."""

from extender.model import names
from extender.model.budget import Budget
from extender.model.daemonset import DaemonSet
from extender.model.node import Node
from extender.model.nodelists import NodeLists
from extender.model.pod import Pod, Trouble
from extender.model.workload import Owner, Reference
from extender.policy.objection import Rule
from extender.policy.parts import Parts
from extender.policy.settings import Settings
from extender.policy.verbs import Verbs


class Engine(Parts):
    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self.verbs = Verbs(self)
        self.pods_bound = 0

    def set_fresh(self, fresh: bool) -> None:
        self.state.fresh = fresh
        if not fresh:
            self.wakeups.lift(Rule.HOLD, Rule.IN_FLIGHT)

    def expire(self, now: float) -> None:
        """Drop what has run out. To be called every second or oftener."""
        self.bans.expire(now)
        self.pacing.expire()
        self.black_holes.expire(now)
        self.avoidance.expire(now)
        self.flights.expire(now)
        self.evictions.expire(now)
        for node in self.evictions.unfinished(now):
            self.keep_freed_room(node, now)

    def keep_freed_room(self, node: str, now: float) -> None:
        if self.debts.extend(node, now):
            self.holds.touch(node)

    def put_pod(self, pod: Pod, now: float) -> None:
        old = self.state.pods.get(pod.uid)
        if old and pod.node and not old.node:
            self._binding(pod, now)
        self.state.put_pod(pod)
        if old is None:
            # Only a change teaches anything, so old Failed pods in a list make no fresh tabu.
            self._first_sight(pod, now)
        elif not old.finished:
            self._changed(old, pod, now)

        if pod.daemon and not pod.finished and (pod.deleting or not pod.node):
            self.holds.touch(pod.node or pod.target)
        elif pod.node:
            self.holds.touch_if_claimed(pod.node)

    def drop_pod(self, uid: str, now: float) -> None:
        pod = self.state.drop_pod(uid)
        if pod is None:
            return
        if not pod.finished:
            if pod.trouble is Trouble.EVICTED and not pod.deleting:
                self._evicted(pod, now)  # Deleted with no grace period.
            self._ended(pod, now)
        if pod.daemon and pod.workload.uid not in self.state.daemonsets:
            self.admissions.forget(pod.workload.uid)

    def _first_sight(self, pod: Pod, now: float) -> None:
        if not (self.state.fresh or pod.daemon):
            self.evictions.inherit(pod, now)
        if pod.daemon:
            if self.admissions.see_pod(pod, self.state.daemonsets.get(pod.workload.uid)):
                self.holds.touch_all()
        elif not pod.node:
            self._report_problems(pod.reference, pod.lists)
            if names.APP in pod.unschedulable:
                self.wakeups.wake(pod.uid)  # Refused by a process that can no longer wake it.
        if not pod.node:
            self.verbs.catch_up(pod, now)

    def _binding(self, pod: Pod, now: float) -> None:
        self.verbs.forget(pod.uid)
        self.bans.end_trials(pod.uid, but_on=pod.node)
        self.avoidance.bind(pod)
        if pod.daemon:
            self.debts.pod_bound(pod)
        if pod.scheduler in self.settings.daemons.schedulers:
            self.pods_bound += 1
        elif not pod.daemon:
            self.holds.warn_if_taken(pod, now)

    def _changed(self, old: Pod, pod: Pod, now: float) -> None:
        if pod.lists != old.lists:
            self._report_problems(pod.reference, pod.lists)
        if pod.node and not pod.daemon:
            if pod.admitted and not old.admitted:
                self.bans.admit(pod, now)
                self.pacing.admit(pod, now)
            match pod.trouble:
                # A kubelet that restarts may reject pods that were running; that is no verdict.
                case Trouble.REJECTED if not old.started:
                    # The rejection wipes the pod's conditions, so only `old` knows who placed it.
                    self._rejected(pod, old.scheduled or not old.node, now)
                case Trouble.PRESSURE:
                    self._evicted(pod, now)
                case Trouble.EVICTED if pod.deleting and not old.deleting:
                    self._evicted(pod, now)
        if old.nominated not in ("", pod.nominated):
            self.wakeups.lift(Rule.HOLD)
        if pod.finished:
            # A pod that the kubelet had once taken on leaves room behind, however it ended.
            self._ended(old if old.admitted else pod, now)

    def _rejected(self, pod: Pod, by_scheduler: bool, now: float) -> None:
        replaced = pod.workload.kind != "Pod"
        if pod.mirror or pod.node not in self.state.nodes:
            return
        if not by_scheduler:
            if replaced:
                self.notices.warn(
                    self.state.top(pod.workload),
                    "RejectionLoop",
                    f"Node {pod.node} rejects this workload's pods ({pod.reason}). They are "
                    "created with spec.nodeName, so no scheduler can place them elsewhere. Use "
                    "a nodeSelector or node affinity instead.",
                )
            return
        if replaced:
            self.bans.reject(pod.workload, pod.node, pod.reason[:512], now)
        if self.pacing.reject(pod, now):
            self.black_holes.acquit(pod.workload)
        else:
            self.black_holes.reject(pod, now)

    def _evicted(self, pod: Pod, now: float) -> None:
        if not pod.node or pod.daemon or pod.workload.kind == "Pod":
            return
        self.avoidance.evict(pod, now)
        if pod.trouble is Trouble.EVICTED:
            self.evictions.observe(pod, now)

    def _ended(self, pod: Pod, now: float) -> None:
        self.verbs.forget(pod.uid)
        self.bans.end_trials(pod.uid)
        if pod.node:
            self.debts.pod_left(pod, now)
        elif pod.target:
            self.debts.pod_withdrawn(pod, now)
        if pod.nominated:
            self.wakeups.lift(Rule.HOLD)
        if pod.daemon and (pod.node or pod.target):
            self.holds.touch(pod.node or pod.target)
        else:
            self.holds.touch_if_claimed(pod.node)

    def put_node(self, node: Node, now: float, at_start: bool = False) -> None:
        old = self.state.nodes.get(node.name)
        if old and old.uid != node.uid:
            self.drop_node(node.name, now)
            old = None
        self.state.put_node(node)
        if node.memory != (old.memory if old else None):
            self.memory.read(node, now)
        if not at_start and (not old or (old.labels, old.taints) != (node.labels, node.taints)):
            self.debts.node_changed(old, node, now)
            self.holds.touch(node.name)
        elif not old or old.allocatable != node.allocatable:
            self.holds.touch(node.name)

    def drop_node(self, name: str, now: float) -> None:
        self.memory.drop(name)
        self.state.drop_node(name)
        self.holds.refresh(name, now)

    def put_daemonset(self, daemonset: DaemonSet) -> None:
        old = self.state.daemonsets.get(daemonset.uid)
        self.state.daemonsets[daemonset.uid] = daemonset
        if old is None or not daemonset.same_spec(old):
            self.admissions.see_template(daemonset)
            self.holds.touch_all()

    def drop_daemonset(self, uid: str) -> None:
        self.state.daemonsets.pop(uid, None)
        self.admissions.forget(uid)
        self.holds.touch_all()

    def put_owner(self, reference: Reference, owner: Owner) -> None:
        old = self.state.owners.get(reference.uid)
        self.state.owners[reference.uid] = owner
        if owner.lists != (old.lists if old else None):
            self._report_problems(reference, owner.lists)
            self.wakeups.lift(Rule.FORBID_NODES)

    def drop_owner(self, uid: str) -> None:
        self.state.owners.pop(uid, None)

    def put_budget(self, budget: Budget) -> None:
        self.state.budgets[budget.uid] = budget

    def drop_budget(self, uid: str) -> None:
        self.state.budgets.pop(uid, None)

    def _report_problems(self, subject: Reference, lists: NodeLists | None) -> None:
        if lists and lists.problems:
            message = f"Ignoring what cannot be read in {'; '.join(lists.problems)}"
            self.notices.warn(subject, "InvalidAnnotation", message)
