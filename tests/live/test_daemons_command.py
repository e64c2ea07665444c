"""`daemons`, `daemons -f` and `fix`."""

import json

import yaml

from extender.sandbox import objects, scenarios
from extender.sandbox.api import until
from tests.live.chart import install
from tests.live.steps import await_event, numbered


def problems(done):
    assert done.returncode == 0, done.stderr
    return {item["name"]: item["problems"] for item in json.loads(done.stdout)["items"]}


def test_a_namespace_selector_is_predicted_named_and_fixed(cluster):
    extender = install(cluster, daemons={"evictFor": ["*"], "evictAfter": "1s"})
    agent = scenarios.narrow_namespace(cluster)
    cluster.create(objects.deployment("filler", 9, "3600m"))
    cluster.await_running("filler", 9)
    agent["spec"]["template"]["spec"]["containers"][0]["resources"]["requests"]["cpu"] = "400m"
    [predicted] = problems(
        cluster.run("daemons", "-f", "-", "-o", "json", stdin=json.dumps(agent))
    )["agent"]
    assert (predicted["cause"], len(predicted["nodes"])) == ("admission-selector", 5)
    assert not cluster.api.items("/apis/apps/v1/namespaces/narrow/daemonsets")

    cluster.create(agent)
    cluster.await_running("agent", 4), cluster.await_unschedulable("agent", 5)
    assert problems(cluster.run("daemons", "-n", "narrow", "-o", "json"))["agent"] == [predicted]
    assert "5 nodes: admission added the selector pool=web" in cluster.run("daemons").stdout
    assert (
        "tabu-extender fix agent -n narrow" in await_event(cluster, "AdmissionMismatch")["message"]
    )
    cluster.create(objects.deployment("web", 5, "400m"))
    cluster.await_running("web", 5)
    assert (extender.metric("refusals_total"), cluster.disrupted()) == (0, [])

    unasked = cluster.run("fix", "ds/agent", "-n", "narrow")
    assert unasked.returncode == 1
    assert "starts a rollout" in unasked.stdout and "--yes" in unasked.stderr
    assert cluster.api.get(agent)["metadata"]["generation"] == 1
    assert cluster.run("fix", "agent", "-n", "narrow", "--yes").returncode == 0
    cluster.settle()
    assert [pod["status"]["phase"] for pod in cluster.pods("agent")] == ["Running"] * 4
    assert "Nothing to fix" in cluster.run("fix", "agent", "-n", "narrow").stdout


def test_each_cause_is_named_with_no_extender_installed(stock):
    scenarios.fill_three_nodes(stock)
    stock.add_namespace("narrow", "pool=web")
    stock.create(objects.daemonset("first", None, host_port=9100))
    stock.await_running("first", 3)
    stuck = [
        objects.daemonset("short"),
        objects.daemonset("port", None, host_port=9100),
        objects.daemonset("huge", "5"),
        objects.daemonset("blocked", "3600m"),
        objects.daemonset("refused", namespace="narrow", nodeSelector={"pool": "full"}),
    ]
    predicted = problems(
        stock.run("daemons", "-f", "-", "-o", "json", stdin=yaml.safe_dump_all(stuck))
    )
    stock.create(*stuck)
    for app in ("short", "port", "huge", "blocked"):
        stock.await_unschedulable(app, 3)
    await_event(stock, "FailedCreate")

    live = problems(stock.run("daemons", "-o", "json"))
    assert live.pop("first") == []
    assert live == predicted
    assert {name: problem["summary"].split(" even ")[0] for name, [problem] in live.items()} == {
        "short": "short of cpu by 500m",
        "port": "host port 9100/TCP is held by DaemonSet default/first",
        "huge": "too large: short of cpu by 1000m",
        "blocked": "short of cpu by 3600m, and PodDisruptionBudget default/guarded allows 0",
        "refused": "no pod exists: pod node label selector conflicts with its namespace node "
        "label selector",
    }
    assert live["short"][0]["moves"] == "3 pods of Deployment default/medium"


def test_a_chart_may_name_objects_that_it_has_yet_to_create(stock):
    stock.add_nodes(*numbered(2, labels={"pool": "web"}), objects.node("other"))
    own = {"serviceAccountName": "agent", "priorityClassName": "agents"}
    account = {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "agent"}}
    rest = [account, objects.priority_class("agents", 1000), objects.namespace("new", "pool=web")]
    daemonsets = [
        objects.daemonset("here", **own),
        objects.daemonset("there", namespace="new", **own),
    ]
    text = "# Source: chart\n---\n" + yaml.safe_dump_all(
        [*rest, {"kind": "List", "items": daemonsets}]
    )
    found = problems(stock.run("daemons", "-f", "-", "-o", "json", stdin=text))
    assert found["here"] == []
    assert [(p["cause"], p["nodes"]) for p in found["there"]] == [("admission-selector", ["other"])]


def test_a_mistyped_field_is_no_all_clear(cluster):
    text = json.dumps(objects.daemonset("agent")).replace("resources", "resorces")
    done = cluster.run("daemons", "-f", "-", stdin=text)
    assert done.returncode == 1 and "unknown field" in done.stderr


def test_the_service_reports_pods_that_admission_refuses_or_loosens(cluster):
    install(cluster, daemons={"evictAfter": "1s"})
    _, sandboxed = cluster.add_nodes(
        objects.node("plain", labels={"pool": "a"}), objects.node("sandboxed")
    )
    cluster.set_taints([sandboxed], [{"key": "sandboxed", "effect": "NoSchedule"}])
    cluster.add_namespace("narrow", "pool=web")
    runtime = {"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "handler": "safe"}
    tolerant = {"tolerations": [{"key": "sandboxed", "operator": "Exists"}]}
    cluster.create(runtime | {"metadata": {"name": "safe"}, "scheduling": tolerant})
    cluster.create(
        objects.daemonset("loose", runtimeClassName="safe"),
        objects.daemonset("refused", namespace="narrow", nodeSelector={"pool": "a"}),
    )
    assert "adds a toleration of sandboxed" in await_event(cluster, "AdmissionLoosened")["message"]
    assert "no pod exists" in await_event(cluster, "DaemonPodRefused")["message"]
    found = until(lambda: problems(cluster.run("daemons", "-o", "json")), "a report")
    assert [(p["cause"], p["nodes"]) for p in found["loose"]] == [
        ("admission-loosened", ["sandboxed"])
    ]
