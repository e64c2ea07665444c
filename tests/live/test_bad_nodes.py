"""One roomy node beside good ones takes pods and does not run them."""

import time

import pytest

from extender.sandbox import objects, scenarios
from extender.sandbox.api import until
from extender.sandbox.statuses import Fault, is_finished
from tests.compare.manifests import run_of
from tests.live.chart import install
from tests.live.steps import (
    app_of,
    await_event,
    await_metric,
    memory_of,
    numbered,
    reject_on,
    report_of,
)

GPU = "example.com/gpu"
QUICK = {"stuckAfter": "2s"}


def add_nodes(cluster, fault=None, good=2):
    cluster.add_nodes(
        objects.node("bad", "256", **{GPU: "64"}), *numbered(good, cpu="8", **{GPU: "8"})
    )
    cluster.kubelets.fault = lambda pod: fault if pod["spec"]["nodeName"] == "bad" else None


def succeed_elsewhere(cluster, fault=None):
    cluster.kubelets.fault = lambda pod: fault if pod["spec"]["nodeName"] == "bad" else Fault.EXIT_0


def run_to_its_end(cluster, manifest):
    [made] = cluster.create(manifest)
    until(lambda: any(map(is_finished, cluster.pods(made["metadata"]["name"]))), "its end")


def test_stock_kubernetes_keeps_sending_pods_to_a_node_that_starts_none(stock):
    assert scenarios.node_that_starts_nothing(stock).stuck >= 8


def test_it_becomes_suspect_stays_so_across_a_restart_and_is_used_again_once_mended(cluster):
    extender = install(cluster, tabu=QUICK)
    assert scenarios.node_that_starts_nothing(cluster) == (0, 10)
    event = await_event(cluster, "NodeSuspect")
    assert event["involvedObject"]["name"] == "roomy" and "default/first-0" in event["message"]
    assert (extender.metric("stuck_pods"), len(cluster.events("PodStuck"))) == (3, 3)
    until(lambda: memory_of(cluster, "roomy"), "the memory")
    extender.stop()
    extender.start()
    assert extender.metric("troubled_node", node="roomy", state="suspect") == 1

    cluster.kubelets.fault = lambda pod: None
    await_metric(extender, "suspect_nodes", 0)
    cluster.create(objects.deployment("after", cpu="1"))
    assert cluster.await_running("after") == ["roomy"]


def test_a_stuck_pod_that_is_deleted_runs_elsewhere(cluster):
    install(cluster, tabu=QUICK | {"blackHoleWorkloads": 10})
    add_nodes(cluster, Fault.NO_SANDBOX)
    apps = [f"app-{number}" for number in range(5)]
    cluster.create(*(objects.deployment(app, affinity=objects.preferring("bad")) for app in apps))
    until(lambda: len(cluster.events("PodStuck")) == 5, "all to be stuck")
    for app in apps:
        cluster.api.delete(cluster.pods(app)[0])
        cluster.await_running(app, timeout=10)


def test_a_crash_looping_replica_of_two_that_is_evicted_runs_elsewhere(cluster):
    install(cluster, tabu={"blackHoleWorkloads": 10})
    add_nodes(cluster, Fault.EXIT_1, good=1)
    apps = [f"app-{number}" for number in range(5)]
    cluster.create(*(objects.deployment(app, 2) for app in apps))

    def crashing(app):
        return [pod for pod in cluster.pods(app) if "CrashLoopBackOff" in str(pod["status"])]

    for app in apps:
        [pod] = until(lambda app=app: crashing(app), "a crash loop")
        cluster.api.evict(pod)
        until(lambda pod=pod: pod["metadata"]["uid"] not in cluster.kubelets.pods, "it to go")
        assert cluster.await_running(app, 2) == ["node-0", "node-0"]


@pytest.mark.parametrize("workers", [1, 2])
def test_a_job_whose_worker_exits_1_there_succeeds(cluster, extender, workers):
    add_nodes(cluster)
    succeed_elsewhere(cluster, Fault.EXIT_1)
    sizes = {"retries": 2, "completions": workers, "parallelism": workers}
    [job] = cluster.create(objects.job("job", "1", affinity=objects.preferring("bad"), **sizes))
    until(lambda: cluster.api.get(job)["status"].get("succeeded") == workers, "the Job")
    assert 1 <= len(cluster.failures("job")) <= workers


def test_a_cronjob_without_retries_loses_one_run_of_eight(cluster):
    install(cluster, tabu={"firstBan": "1s"})
    add_nodes(cluster)
    succeed_elsewhere(cluster)
    reject_on(cluster, "bad", "OutOfpods")
    cronjob = objects.cronjob("nightly", "1", retries=0)
    cronjob["spec"]["suspend"] = True  # Its controller makes at most one run a minute.
    [cronjob] = cluster.create(cronjob)
    for _ in range(8):
        [job] = cluster.create(run_of(cronjob))
        until(lambda job=job: cluster.api.get(job)["status"].get("conditions"), "the run to end")
        time.sleep(1)
    assert len(cluster.failures()) == 1
    assert await_event(cluster, "NodeBanned")["involvedObject"]["kind"] == "CronJob"


def test_one_shot_pods_that_meet_out_of_cpu_lose_three_of_twenty(cluster, extender):
    add_nodes(cluster)
    succeed_elsewhere(cluster)
    reject_on(cluster, "bad", "OutOfcpu")
    for number in range(20):
        run_to_its_end(cluster, objects.pod(f"ci-{number}", "1", restartPolicy="Never"))
    assert len(cluster.failures()) == 3
    assert "OutOfcpu" in await_event(cluster, "NodeSuspect")["message"]
    until(lambda: "OutOfcpu" in cluster.run("list").stdout, "`list` to show it")


def test_gpu_jobs_that_meet_start_errors_lose_three_of_eight(cluster, extender):
    add_nodes(cluster)
    succeed_elsewhere(cluster, Fault.START_ERROR)
    for number in range(8):
        run_to_its_end(cluster, objects.job(f"train-{number}", "1", retries=0, limits={GPU: "1"}))
    assert len(cluster.failures()) == 3
    cluster.create(objects.pod("plain", "1"))
    until(lambda: "nodeName" in cluster.api.get(objects.pod("plain"))["spec"], "a binding")
    assert cluster.api.get(objects.pod("plain"))["spec"]["nodeName"] == "bad"


def test_a_second_gpu_node_of_nine_is_closed_too_and_a_third_is_reported(cluster, extender):
    bad = [objects.node(f"bad-{n}", str(512 >> 2 * n), **{GPU: "8"}) for n in range(3)]
    cluster.add_nodes(*bad, *numbered(6, **{GPU: "8"}))
    cluster.kubelets.rejection = lambda pod: (
        "UnexpectedAdmissionError" if pod["spec"]["nodeName"].startswith("bad") else None
    )
    for number in range(9):
        run_to_its_end(cluster, objects.job(f"train-{number}", "4", retries=0, limits={GPU: "1"}))
    assert [pod["spec"]["nodeName"] for pod in sorted(cluster.failures(), key=app_of)] == [
        f"bad-{number // 3}" for number in range(9)
    ]
    assert await_event(cluster, "NodeOverCap")["involvedObject"]["name"] == "bad-2"
    assert extender.metric("black_hole_nodes") == 2
    assert report_of(cluster, "nodes", "bad-2")["items"][0]["status"] == "over-cap"


def test_a_workload_that_is_evicted_again_and_again_to_no_effect_is_reported(cluster, extender):
    cluster.add_nodes(objects.node("only"))
    cluster.create(objects.deployment("web"))
    cluster.await_running("web")
    for _ in range(3):
        scenarios.replace_by_eviction(cluster, "web")
    assert await_event(cluster, "EvictionLoop")["involvedObject"]["name"] == "web"
