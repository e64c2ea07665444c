"""Quantities, the request formula, selectors and taints."""

import pytest

from extender.model.placement import satisfies, tolerates
from extender.model.quantity import millis
from extender.model.resources import HostPort
from extender.model.wire import Expression, Taint, Toleration
from tests.rules.world import World, record


@pytest.mark.parametrize(
    ("quantity", "expected"),
    [
        ("1", 1000),
        ("100m", 100),
        (".5", 500),
        ("5.", 5000),
        ("+1k", 10**6),
        ("1Ki", 1024_000),
        ("1.5Gi", 1536 * 2**20 * 1000),
        ("1E", 10**21),
        ("1E3", 10**6),
        ("1e-3", 1),
        ("1n", 1),
        (0.1, 100),
        (2, 2000),
        ("1e999999999", (2**63 - 1) * 1000),
        pytest.param("9" * 100_000, (2**63 - 1) * 1000, id="endless"),
    ],
)
def test_quantities(quantity, expected):
    assert millis(quantity) == expected


@pytest.mark.parametrize("quantity", ["", "1K", "1_0", "m", "1 Gi", "1e", "1Gb", "\u0661"])
def test_what_kubernetes_would_refuse_is_no_quantity(quantity):
    with pytest.raises(ValueError, match="not a Kubernetes quantity"):
        millis(quantity)


def asking(cpu, name="c", **more):
    return {"name": name, "resources": {"requests": {"cpu": cpu}}, **more}


def sidecar(cpu):
    return asking(cpu, "s", restartPolicy="Always")


@pytest.mark.parametrize(
    ("spec", "cpu"),
    [
        ({"containers": [asking("1"), asking("2")]}, 3000),
        ({"containers": [asking("1")], "initContainers": [asking("4"), asking("2")]}, 4000),
        ({"containers": [asking("1")], "initContainers": [sidecar("2")]}, 3000),
        ({"containers": [asking("1")], "initContainers": [sidecar("2"), asking("4")]}, 6000),
        ({"containers": [asking("1")], "initContainers": [asking("4"), sidecar("2")]}, 4000),
        ({"containers": [asking("1")], "resources": {"requests": {"cpu": "5"}}}, 5000),
        ({"containers": [asking("1")], "resources": {"limits": {"cpu": "5"}}}, 1000),
        ({"containers": [asking("1")], "overhead": {"cpu": "250m"}}, 1250),
        ({"containers": [{"resources": {"limits": {"cpu": "2"}}}]}, 2000),
        ({"containers": [asking("0")]}, None),
    ],
)
def test_the_request_formula(spec, cpu):
    assert record({"spec": spec}).demand.resources.get("cpu") == cpu


def test_memory_is_summed_before_it_is_rounded_up():
    half = {"resources": {"requests": {"memory": "1500m"}}}
    assert record({"spec": {"containers": [half, half]}}).demand.resources["memory"] == 3


@pytest.mark.parametrize(
    ("wanted", "actual", "pending", "counted"),
    [("1", "2", "", 2000), ("3", "2", "Deferred", 3000), ("3", "2", "Infeasible", 2000)],
)
def test_a_pod_being_resized(wanted, actual, pending, counted):
    status = {
        "containerStatuses": [asking(actual)],
        "conditions": [{"type": "PodResizePending", "status": "True", "reason": pending}],
    }
    pod = record({"spec": {"containers": [asking(wanted)]}, "status": status})
    assert pod.demand.resources["cpu"] == counted


def test_on_the_host_network_every_port_is_a_host_port():
    spec = {"containers": [{"ports": [{"containerPort": 80}]}]}
    assert record({"spec": spec}).demand.ports == ()
    assert record({"spec": spec | {"hostNetwork": True}}).demand.ports == (
        HostPort(80, "TCP", "0.0.0.0"),
    )


@pytest.mark.parametrize(
    ("other", "clashes"),
    [
        (HostPort(80, "TCP", "0.0.0.0"), True),
        (HostPort(80, "TCP", "192.0.2.1"), True),
        (HostPort(80, "TCP", "192.0.2.2"), False),
        (HostPort(80, "UDP", "192.0.2.1"), False),
        (HostPort(81, "TCP", "192.0.2.1"), False),
    ],
)
def test_port_clashes(other, clashes):
    assert HostPort(80, "TCP", "192.0.2.1").clashes(other) is clashes


@pytest.mark.parametrize(
    ("key", "operator", "values", "holds"),
    [
        ("size", "In", ("4", "8"), True),
        ("other", "In", ("8",), False),
        ("other", "NotIn", ("8",), True),
        ("size", "NotIn", ("8",), False),
        ("size", "Exists", (), True),
        ("size", "DoesNotExist", (), False),
        ("size", "Gt", ("7",), True),
        ("size", "Lt", ("8",), False),
        ("size", "Gt", ("x",), False),
    ],
)
def test_selector_operators(key, operator, values, holds):
    assert satisfies({"size": "8"}, Expression(key, operator, values)) is holds


@pytest.mark.parametrize(
    ("toleration", "expected"),
    [
        (Toleration(operator="Exists"), True),
        (Toleration("a", "Exists"), True),
        (Toleration("a", value="b"), True),
        (Toleration("a", value="c"), False),
        (Toleration("a", "Exists", effect="NoExecute"), False),
        (Toleration("z", "Exists"), False),
    ],
)
def test_tolerations(toleration, expected):
    assert tolerates(toleration, Taint("a", "b", "NoSchedule")) is expected


@pytest.mark.parametrize(
    ("spec", "protected"),
    [
        ({}, False),
        ({"kind": "StatefulSet"}, False),
        ({"volumes": [{"configMap": {}}]}, False),
        ({"annotations": {"cluster-autoscaler.kubernetes.io/safe-to-evict": "true"}}, False),
        ({"kind": "Job"}, True),
        ({"owner": None}, True),
        ({"priority": 2_000_000_000}, True),
        ({"volumes": [{"emptyDir": {}}]}, True),
        ({"volumes": [{"hostPath": {"path": "/"}}]}, True),
        ({"volumes": [{"persistentVolumeClaim": {}}]}, True),
        ({"volumes": [{"ephemeral": {}}]}, True),
        ({"resourceClaims": [{"name": "gpu"}]}, True),
        ({"annotations": {"tabu-extender/evictable": " False"}}, True),
        ({"annotations": {"descheduler.alpha.kubernetes.io/prefer-no-eviction": ""}}, True),
        ({"annotations": {"cluster-autoscaler.kubernetes.io/safe-to-evict": "false"}}, True),
        ({"annotations": {"karpenter.sh/do-not-disrupt": "true"}}, True),
    ],
)
def test_who_may_be_a_victim(spec, protected):
    assert bool(record(World().run("a", **spec)).protection) is protected
