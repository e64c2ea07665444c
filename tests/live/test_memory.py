"""Tabus outlast a process, and are shared between replicas."""

import json
import signal
import time

import pytest

from extender.model.names import MEMORY
from extender.sandbox import objects
from extender.sandbox.api import until
from tests.live.chart import install, replica
from tests.live.steps import (
    await_event,
    await_metric,
    ban_web_on_the_only_node,
    memory_of,
    numbered,
    reject_on,
)

LONG_BAN = {"firstBan": "2m"}


def test_a_restarted_extender_remembers_without_the_failed_pods(cluster):
    extender = install(cluster, tabu=LONG_BAN)
    ban_web_on_the_only_node(cluster)
    cluster.api.delete(cluster.failures("web")[0])
    cluster.api.patch(objects.deployment("web"), {"spec": {"replicas": 0}})
    until(lambda: not cluster.pods("web"), "the pods to go")
    extender.stop(signal.SIGKILL)

    extender.start()
    cluster.api.patch(objects.deployment("web"), {"spec": {"replicas": 1}})
    assert "recently rejected this workload" in cluster.await_unschedulable("web")[0]


def test_killing_the_leader_loses_nothing_and_the_other_takes_over(cluster):
    follower = install(cluster, tabu=LONG_BAN, cluster={"leaseDuration": "4s"})
    follower.stop(signal.SIGTERM)
    leader = replica(cluster)
    leader.start()
    await_metric(leader, "leader", 1)
    follower.start()
    ban_web_on_the_only_node(cluster)
    assert (
        follower.metric("leader"),
        follower.metric("node_writes_total", annotation="memory"),
    ) == (0, 0)

    leader.stop(signal.SIGKILL)
    # This rejection comes while nobody leads.
    reject_on(cluster, "only")
    cluster.create(objects.deployment("db"))
    await_metric(follower, "leader", 1)
    until(lambda: len(memory_of(cluster, "only")) == 2, "the new leader's write")
    assert len(cluster.failures()) == 2


def test_sigterm_hands_the_lease_over_at_once(cluster):
    leader = install(cluster, cluster={"leaseDuration": "30s"})
    await_metric(leader, "leader", 1)
    follower = replica(cluster)
    follower.start()
    leader.stop(signal.SIGTERM)
    assert leader.process.returncode == 0
    until(lambda: follower.metric("leader"), "a new leader", timeout=10)


def test_a_leader_that_cannot_renew_stops_before_another_starts(cluster, proxy):
    leader = install(cluster, via=proxy, cluster={"leaseDuration": "4s"})
    await_metric(leader, "leader", 1)
    rival = replica(cluster)
    rival.start()
    proxy.answer = lambda method, path: time.sleep(30) if "/leases" in path else None
    until(lambda: rival.metric("leader"), "the rival to lead")
    assert leader.metric("leader") == 0


@pytest.mark.parametrize("how", ["command", "by hand"])
def test_forgetting_lets_a_waiting_pod_run_within_3_s_on_every_replica(cluster, how):
    install(cluster, tabu=LONG_BAN)
    other = replica(cluster)
    other.start()
    ban_web_on_the_only_node(cluster)
    await_metric(other, "tabus", 1)
    if how == "command":
        assert (
            cluster.run("forget", "--workload", "deploy/web").stdout == "node/only: forgot 1 tabu\n"
        )
    else:
        cluster.api.annotate(objects.node("only"), MEMORY, None)
    cluster.await_running("web", timeout=3)
    await_metric(other, "tabus", 0)
    assert memory_of(cluster, "only") == []
    await_event(cluster, "TabuEnded")


def test_the_leader_removes_what_has_expired(cluster):
    install(cluster, tabu={"firstBan": "2s", "avoidAfterRejection": "1s"})
    ban_web_on_the_only_node(cluster)
    until(lambda: not memory_of(cluster, "only"), "the clean-up")


def test_unreadable_memory_is_reported_and_a_newer_version_is_left_as_it_is(cluster, extender):
    newer = json.dumps({"version": 99, "shape": "unknown"})
    garbled, ahead = cluster.add_nodes(objects.node("garbled"), objects.node("ahead"))
    cluster.api.annotate(garbled, MEMORY, "{oops")
    cluster.api.annotate(ahead, MEMORY, newer)
    until(lambda: len(cluster.events("UnreadableMemory")) == 2, "an Event for each")

    reject_on(cluster, None)
    cluster.create(objects.deployment("web"))
    cluster.await_unschedulable("web")
    until(lambda: extender.metric("node_writes_total", annotation="memory"), "a write")
    assert len(memory_of(cluster, "garbled")) == 1
    assert "left as it is" in cluster.run("forget", "--all").stdout
    assert cluster.api.get(ahead)["metadata"]["annotations"][MEMORY] == newer


def test_1000_rejections_in_a_burst_are_written_at_the_stated_rate(cluster):
    extender = install(cluster, tabu=LONG_BAN | {"poisonNodes": 1000})
    cluster.add_nodes(*numbered(50, cpu="64"))
    # The pods are all placed first, so that their rejections then come together.
    cluster.kubelets.rejection = lambda pod: until(lambda: burst, "the burst", 120) and "OutOfcpu"
    burst = False
    cluster.create(objects.deployment("web", 1000))
    until(lambda: sum("nodeName" in p["spec"] for p in cluster.pods("web")) == 1000, "placing", 120)

    began, burst = time.monotonic(), True
    until(lambda: len(cluster.failures("web")) >= 1000, "the rejections", 120)
    until(lambda: extender.metric("node_writes_total", annotation="memory") >= 50, "the writes")
    assert 4 * (time.monotonic() - began) + 1 >= 50
    assert extender.metric("node_writes_total", annotation="memory") == 50
    assert [entry["repeats"] for entry in memory_of(cluster, "node-7")] == [1]
