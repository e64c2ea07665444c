"""The sandbox's own instruments, on a real control plane."""

import pytest

from extender.sandbox import objects, statuses
from extender.sandbox.api import until
from extender.sandbox.cluster import Cluster
from extender.sandbox.programs import SandboxError
from extender.sandbox.service import sum_samples
from extender.sandbox.statuses import Fault

EXPOSITION = """\
# TYPE empty_total counter
# TYPE seconds histogram
seconds_count{verb="filter"} 2.0
seconds_count{verb="preempt"} 3.0
"""


def test_a_metric_that_does_not_exist_is_not_zero():
    assert sum_samples(EXPOSITION, "empty_total", {"cause": "ban"}) == 0
    assert sum_samples(EXPOSITION, "seconds_count", {}) == 5
    assert sum_samples(EXPOSITION, "seconds_count", {"verb": "filter"}) == 2
    for name, labels in [("empty", {}), ("second_count", {}), ("seconds_count", {"verbs": "x"})]:
        with pytest.raises(SandboxError, match=name):
            sum_samples(EXPOSITION, name, labels)


def test_the_api_server_and_the_controllers_accept_every_fault():
    fates = {fault.name.lower().replace("_", "-"): fault for fault in Fault}
    with Cluster() as cluster:
        cluster.schedule()
        cluster.add_nodes(objects.node("only"))
        cluster.kubelets.fault = lambda pod: fates.get(pod["metadata"]["labels"]["app"])
        cluster.create(*(objects.deployment(app) for app in fates))
        apps = list(fates)
        fates |= {"fails": Fault.EXIT_1, "cron": Fault.EXIT_0}
        job, _ = cluster.create(
            objects.job("fails", retries=0), objects.cronjob("cron", schedule="@every 2s")
        )
        until(lambda: cluster.api.get(job)["status"].get("failed"), "the Job to fail")
        # A Job is named for its minute, so whatever the schedule, the second may be a minute later.
        until(lambda: len(cluster.pods("cron", "Succeeded")) >= 2, "two runs", 120)
        until(lambda: not any(statuses.is_ready(cluster.pods(app)[0]) for app in apps), "trouble")

        [stuck] = cluster.pods("no-sandbox")
        cluster.api.delete(stuck)
        until(lambda: stuck["metadata"]["uid"] not in cluster.kubelets.pods, "the pod to go")
        assert cluster.kubelets.history[stuck["metadata"]["uid"]]["status"]["phase"] == "Failed"
        assert not cluster.failures("no-sandbox")

        fates.clear()
        for app in apps:
            until(lambda app=app: any(map(statuses.is_ready, cluster.pods(app))), app)
