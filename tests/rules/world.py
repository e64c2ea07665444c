"""The policy on a virtual clock, fed with the objects that a watch would show."""

import copy
import itertools
from datetime import UTC, datetime

import msgspec

from extender.model import wire
from extender.model.daemonset import read_daemonset
from extender.model.node import read_node
from extender.model.placement import daemon_tolerations, pinned_to
from extender.model.pod import read_pod
from extender.policy.engine import Engine
from extender.policy.offer import Offer
from extender.policy.settings import Settings
from extender.sandbox import objects

SCHEDULED = {"type": "PodScheduled", "status": "True"}


def record(manifest):
    return read_pod(msgspec.convert(manifest, wire.Pod))


class World:
    def __init__(self, *nodes, **settings):
        self.engine = Engine(Settings.model_validate(settings))
        self.engine.set_fresh(True)
        self.now = 1_800_000_000.0
        self._numbers = itertools.count(1)
        for name in nodes:
            self.node(name, at_start=True)

    def advance(self, seconds):
        self.now += seconds
        self.engine.expire(self.now)
        for node in self.engine.holds.outdated(self.now):
            self.engine.holds.refresh(node, self.now)

    def stamp(self, later=0):
        return datetime.fromtimestamp(self.now + later, UTC).isoformat()

    def node(self, name, taints=(), annotations=None, at_start=False, uid="", **more):
        node = objects.node(name, **more) | {"spec": {"taints": list(taints)}}
        node["metadata"] |= {"uid": uid or name, "annotations": annotations}
        self.engine.put_node(read_node(msgspec.convert(node, wire.Node)), self.now, at_start)

    def daemonset(self, name="agent", cpu="500m", generation="1", marks=None, **spec):
        made = objects.daemonset(name, cpu, **spec)
        marks = {"deprecated.daemonset.template.generation": generation} | (marks or {})
        made["metadata"] |= {"uid": name, "annotations": marks}
        self.engine.put_daemonset(read_daemonset(msgspec.convert(made, wire.DaemonSet)))

    def manifest(self, owner="web", cpu="100m", kind="ReplicaSet", labels=None, **spec):
        """A pod that the watch has not shown. With no owner, a bare pod."""
        number = next(self._numbers)
        pod = objects.pod(f"{owner}-{number}", cpu, **spec) | {"status": {"phase": "Pending"}}
        pod["spec"].setdefault("schedulerName", "default-scheduler")
        pod["metadata"] |= {
            "uid": f"uid-{number}",
            "resourceVersion": str(number),
            "creationTimestamp": self.stamp(),
            "labels": {"app": str(owner)} | (labels or {}),
        }
        if owner:
            reference = {"apiVersion": "apps/v1", "kind": kind, "name": owner, "uid": owner}
            pod["metadata"]["ownerReferences"] = [reference | {"controller": True}]
        return pod

    def show(self, pod, **status):
        pod["status"] |= status
        self.engine.put_pod(record(pod), self.now)
        state = self.engine.state
        state.pod_version = max(state.pod_version, int(pod["metadata"]["resourceVersion"]))
        return pod

    def pod(self, *arguments, **spec):
        return self.show(self.manifest(*arguments, **spec))

    def daemon(self, node, name="agent", cpu="500m", generation="1", tolerations=(), **spec):
        """A daemon pod that the scheduler has failed to place."""
        pod = self.manifest(
            name,
            cpu,
            "DaemonSet",
            {"pod-template-generation": generation},
            affinity={"nodeAffinity": pinned_to(node)},
            tolerations=[*tolerations, *msgspec.to_builtins(daemon_tolerations(False))],
            **spec,
        )
        unschedulable = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}
        return self.show(pod, conditions=[unschedulable])

    def bind(self, pod, node):
        pod["spec"]["nodeName"] = node
        return self.show(pod, conditions=[SCHEDULED])

    def start(self, pod):
        ready = {"type": "Ready", "status": "True"}
        return self.show(pod, phase="Running", conditions=[SCHEDULED, ready])

    def run(self, node, *arguments, **spec):
        return self.start(self.bind(self.pod(*arguments, **spec), node))

    def fail(self, pod, reason, message="Pod was rejected: no", conditions=()):
        return self.show(pod, phase="Failed", reason=reason, message=message, conditions=conditions)

    def reject(self, node, *arguments, reason="UnexpectedAdmissionError", **spec):
        return self.fail(self.bind(self.pod(*arguments, **spec), node), reason)

    def terminate(self, pod, because=None, grace=30):
        if because:
            condition = {"type": "DisruptionTarget", "status": "True", "reason": because}
            self.show(pod, conditions=[*pod["status"]["conditions"], condition])
        pod["metadata"]["deletionTimestamp"] = self.stamp(grace)
        return self.show(pod)

    def evict(self, pod, grace=30):
        return self.terminate(pod, "EvictionByEvictionAPI", grace)

    def delete(self, pod):
        self.engine.drop_pod(pod["metadata"]["uid"], self.now)

    def offer(self, nodes):
        return Offer(lambda: list(nodes or self.engine.state.nodes))

    def filter(self, pod, *nodes):
        """The refused nodes, with the rule for each. By default every node is on offer."""
        refused = self.engine.verbs.filter(record(pod), self.offer(nodes), self.now)
        return {node: objection.rule for node, objection in refused.items()}

    def ask(self, *arguments, **spec):
        """What a pod would be refused, asked as curl would, to no effect."""
        pod = copy.deepcopy(self.manifest(*arguments, **spec))
        del pod["metadata"]["resourceVersion"]
        return self.filter(pod)

    def scores(self, pod, *nodes):
        return self.engine.verbs.prioritize(record(pod), self.offer(nodes), self.now)

    def preempt(self, pod, **victims):
        uids = {node: [v["metadata"]["uid"] for v in pods] for node, pods in victims.items()}
        return self.engine.verbs.preempt(record(pod), uids, self.now)

    def wakes(self):
        return bool(self.engine.wakeups.take_due(self.now))

    def reasons(self):
        return [notice.reason for notice in self.engine.notices]
