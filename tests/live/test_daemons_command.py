"""`daemons`, `daemons -f` and `fix`."""

import json

import yaml

from extender.cluster.commands.daemon_reads import READ_WHOLE, SAMPLE_NODES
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


def test_manifests_are_read_as_kubectl_reads_them(stock, tmp_path):
    stock.add_nodes(objects.node("only", labels={"pool": "web"}))
    stock.create(objects.pod("resident", "4"))
    stock.await_running("resident")
    (chart := tmp_path / "chart").mkdir()
    (chart / "class.yaml").write_text(
        "apiVersion: scheduling.k8s.io/v1\nkind: PriorityClass\n"
        "metadata: {name: high}\nvalue: 1e+09\n"
    )
    (chart / "agent.json").write_text(
        json.dumps(objects.daemonset("agent", priorityClassName="high"))
    )
    typo = objects.daemonset("typo", nodeSelector={"pool": "wbe"})
    (other := tmp_path / "typo.yaml").write_text(yaml.safe_dump(typo))
    done = stock.run("daemons", "-f", chart, "-f", other, "--check")
    assert done.returncode == 0, done.stderr
    assert "costs:      Pod default/resident" in done.stdout
    assert "It matches no node: it asks for pool=wbe, and that label is web." in done.stdout
    assert list(problems(stock.run("daemons", "typo", "-f", f"{chart},{other}", "-ojson"))) == [
        "typo"
    ]
    assert "only agent" in stock.run("daemons", "typo", "-f", chart).stderr


def test_obstacles_are_counted_and_settings_can_be_tried_first(stock, tmp_path):
    stock.add_nodes(objects.node("only", "3"))
    scratch = [{"name": "scratch", "emptyDir": {}}]
    stock.create(
        objects.deployment("cache", 5, "500m", volumes=scratch),
        objects.deployment("single", 1, "500m"),
    )
    stock.await_running("cache", 5), stock.await_running("single")
    stock.create(objects.daemonset("agent"), objects.daemonset("light", None))
    stock.await_unschedulable("agent"), stock.await_running("light")
    done = stock.run("daemons", "ds/agent", "--check")
    print(done.stdout)
    assert done.returncode == 1 and "light" not in done.stdout
    assert "5 pods with data in an emptyDir or hostPath (name the volume in" in done.stdout
    assert "1 pod without a second replica (add a replica" in done.stdout
    assert stock.run("daemons", "light", "--check").returncode == 0
    assert "not found in namespace other" in stock.run("daemons", "agent", "-n", "other").stderr

    (config := tmp_path / "config.yaml").write_text("daemons: {disposableVolumes: [scratch]}")
    [problem] = problems(stock.run("daemons", "--config", config, "-o", "json"))["agent"]
    assert problem["moves"] == "1 pod of Deployment default/cache"
    assert problem["nextStep"].startswith("add default to daemons.evictFor")
    config.write_text("daemons: {evictFro: [default]}")
    assert "did you mean 'evictFor'" in stock.run("daemons", "--config", config).stderr


def test_an_update_that_surges_needs_room_beside_its_predecessor(stock):
    stock.add_nodes(objects.node("only", "800m"))
    agent = objects.daemonset("agent")
    agent["spec"]["updateStrategy"] = {"rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}}
    stock.create(agent)
    stock.await_running("agent")
    assert stock.run("daemons", "-f", "-", "--check", stdin=json.dumps(agent)).returncode == 0
    agent["spec"]["template"]["spec"]["containers"][0]["image"] += "1"
    assert stock.run("daemons", "-f", "-", "--check", stdin=json.dumps(agent)).returncode == 1
    stock.api.patch(agent, {"spec": agent["spec"]})
    stock.await_unschedulable("agent")


def test_a_large_cluster_is_sampled_and_a_full_one_is_told_to_grow(cluster):
    install(cluster, daemons={"evictFor": ["*"], "evictAfter": "1s"})
    full = SAMPLE_NODES + 5
    cluster.add_nodes(*numbered(full, cpu="1", labels={"pool": "full"}))
    cluster.create(*numbered(READ_WHOLE, "not-ready"))
    apps = [f"app-{number}" for number in range(full)]
    consent = {"tabu-extender/evictable": "true"}
    cluster.create(*(objects.deployment(app, cpu="1", annotations=consent) for app in apps))
    for app in apps:
        cluster.await_running(app)
    cluster.create(objects.daemonset("agent"))
    await_event(cluster, "ClusterFull"), cluster.await_running("agent", 3)

    [whole] = problems(cluster.run("daemons", "-o", "json"))["agent"]
    assert (len(whole["nodes"]), whole["nextStep"][:12]) == (full - 3, "add capacity")
    sampled, rest = problems(cluster.run("daemons", "agent", "-o", "json"))["agent"]
    print(cluster.run("daemons", "agent").stdout)
    assert (sampled["summary"], sampled["nextStep"]) == (whole["summary"], whole["nextStep"])
    assert sampled["wouldMove"].items() <= whole["wouldMove"].items()
    assert (rest["cause"], sampled["nodes"] + rest["nodes"]) == ("not-examined", whole["nodes"])
