"""Steps that several tests take."""

import json

from extender.model.names import MEMORY
from extender.sandbox import objects
from extender.sandbox.api import until


def reject_on(cluster, node, reason="UnexpectedAdmissionError", when=lambda pod: True):
    cluster.kubelets.rejection = lambda pod: (
        reason if node in (None, pod["spec"]["nodeName"]) and when(pod) else None
    )


def heal(cluster):
    cluster.kubelets.rejection = lambda pod: None


def app_of(pod):
    return pod["metadata"]["labels"]["app"]


def memory_of(cluster, node):
    marks = cluster.api.get(objects.node(node))["metadata"].get("annotations", {})
    return json.loads(marks[MEMORY])["entries"] if MEMORY in marks else []


def ban_web_on_the_only_node(cluster):
    """Leaves the node healthy, the ban stored, and one pod of `web` waiting it out."""
    cluster.add_nodes(objects.node("only"))
    reject_on(cluster, "only")
    cluster.create(objects.deployment("web"))
    cluster.await_unschedulable("web")
    heal(cluster)
    until(lambda: memory_of(cluster, "only"), "the ban to be stored")


def await_event(cluster, reason):
    return until(lambda: cluster.events(reason), f"an Event {reason}")[0]


def await_metric(service, name, value, **labels):
    until(lambda: service.metric(name, **labels) == value, f"{name} to be {value}")


def numbered(count, prefix="node", **more):
    return [objects.node(f"{prefix}-{number}", **more) for number in range(count)]


def hold_room_on_a_full_node(cluster):
    """A node with 400m spare owes a 500m daemon pod, and pod `small` is refused the 400m."""
    cluster.add_nodes(objects.node("full", "1"))
    cluster.create(objects.pod("resident", "600m"))
    cluster.await_running("resident")
    [agent] = cluster.create(objects.daemonset("agent"))
    cluster.await_unschedulable("agent")
    cluster.create(objects.pod("small"))
    assert "held for a DaemonSet pod" in cluster.await_unschedulable("small")[0]
    return agent
