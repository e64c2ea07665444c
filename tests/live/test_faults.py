"""Whatever breaks, the view recovers, and meanwhile scheduling is no worse than without us."""

import asyncio
import gc
import signal

import pytest
import urllib3

from extender.cluster.client import Client
from extender.cluster.watching.view import View
from extender.model.settings import Settings
from extender.policy.engine import Engine
from extender.sandbox import objects, scenarios
from extender.sandbox.api import until
from extender.sandbox.processes import stop
from tests.live.chart import HOME, apply_chart, install, replica, token_for, wire
from tests.live.proxy import EXPIRED
from tests.live.steps import (
    await_metric,
    ban_web_on_the_only_node,
    hold_room_on_a_full_node,
    numbered,
)

QUICK = {"watchTimeout": "3s"}


def test_the_api_server_is_killed_and_restarted(cluster):
    extender = install(cluster, tabu={"firstBan": "2m"})
    ban_web_on_the_only_node(cluster)
    [waiting] = cluster.pods("web", "Pending")
    stop(cluster.plane.running["kube-apiserver"])
    await_metric(extender, "stale", 1)
    assert (extender.probe("/readyz").status, extender.probe("/healthz").status) == (503, 200)
    request = {"Pod": waiting, "NodeNames": ["only", "other"]}
    assert urllib3.request("POST", f"{extender.url}/filter", json=request).json()["NodeNames"] == [
        "other"
    ]

    cluster.plane.start_api_server()
    await_metric(extender, "stale", 0)
    cluster.add_nodes(objects.node("other"))
    assert cluster.await_running("web", timeout=120) == ["other"]
    await_metric(extender, "objects", 2, kind="nodes")


def test_what_an_outage_leaves_behind_is_not_frozen_out_of_the_collectors_reach(cluster):
    engine = Engine(Settings())

    def frozen_by_an_outage():
        until(lambda: engine.fresh, "the first lists")
        before = gc.get_freeze_count()
        stop(cluster.plane.running["kube-apiserver"])
        until(lambda: not engine.fresh, "a stale view")
        cluster.plane.start_api_server()
        until(lambda: engine.fresh, "a fresh view")
        return gc.get_freeze_count() - before

    async def while_watching():
        async with Client(cluster.plane.kubeconfig) as client:
            watching = asyncio.create_task(View(client, engine).run())
            try:
                return await asyncio.to_thread(frozen_by_an_outage)
            finally:
                watching.cancel()
                gc.unfreeze()

    assert asyncio.run(while_watching()) <= 0


def test_a_silent_watch_turns_the_view_stale_and_frees_held_room(cluster, proxy):
    extender = install(cluster, via=proxy, cluster=QUICK)
    hold_room_on_a_full_node(cluster)
    proxy.flowing.clear()
    cluster.await_running("small")
    assert extender.metric("stale") == 1
    proxy.flowing.set()
    await_metric(extender, "stale", 0)
    await_metric(extender, "pods_waiting", 0)


def test_a_watch_that_is_seconds_behind_is_stale_long_before_it_times_out(cluster, proxy):
    extender = install(cluster, via=proxy, cluster={"watchTimeout": "10m"})
    hold_room_on_a_full_node(cluster)
    proxy.flowing.clear()
    cluster.create(objects.pod("newer"))
    cluster.await_running("newer"), cluster.await_running("small")
    assert extender.metric("stale") == 1
    proxy.flowing.set()
    await_metric(extender, "stale", 0)


def test_made_up_requests_change_nothing(cluster, extender):
    hold_room_on_a_full_node(cluster)
    invented = objects.pod("invented", None)
    invented["metadata"] |= {"uid": "1", "resourceVersion": "999999999"}
    for _ in range(20):
        request = {"Pod": invented, "NodeNames": ["full"]}
        assert urllib3.request("POST", f"{extender.url}/filter", json=request).json()["NodeNames"]
    cluster.settle(quiet=3)
    assert (extender.metric("pods_in_flight"), cluster.nodes_of("small")) == (0, [])
    assert "stale" not in extender.log()


def test_after_a_410_the_relist_finds_what_was_missed(cluster, proxy):
    extender = install(cluster, via=proxy)
    cluster.add_nodes(objects.node("node"))
    [doomed] = cluster.create(objects.pod("doomed"))
    cluster.await_running("doomed")
    proxy.edit = lambda event: EXPIRED if event["type"] == "DELETED" else event
    cluster.api.delete(doomed)
    await_metric(extender, "lists_total", 2, kind="pods")
    await_metric(extender, "stale", 0)
    assert extender.metric("objects", kind="pods") == 0
    assert scenarios.rejecting_node(cluster).failed == 1


def test_a_lost_delete_is_noticed_and_an_intact_watch_is_never_relisted(cluster, proxy):
    extender = install(cluster, via=proxy, cluster=QUICK)
    cluster.add_nodes(objects.node("node"))
    doomed, *_ = cluster.create(*(objects.pod(name) for name in ("doomed", "stays", "too")))
    cluster.await_running("doomed")
    until(lambda: sum("/pods?watch" in path for _, path in proxy.requests) > 2, "two renewals")
    assert extender.metric("lists_total", kind="pods") == 1

    proxy.edit = lambda event: None if event["type"] == "DELETED" else event
    cluster.api.delete(doomed)
    until(
        lambda: (
            not any(p["metadata"]["name"] == "doomed" for p in list(cluster.kubelets.pods.values()))
        ),
        "it to go",
    )
    cluster.create(objects.pod("later"))
    await_metric(extender, "lists_total", 2, kind="pods")
    await_metric(extender, "objects", 3, kind="pods")


def test_the_token_rotates(cluster):
    apply_chart(cluster, config={"cluster": QUICK})
    secret = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "anchor"}}
    cluster.api.call("POST", f"{HOME}/secrets", secret)
    file = cluster.processes.directory / "token"
    file.write_text(old := token_for(cluster, boundObjectRef={"kind": "Secret", "name": "anchor"}))
    extender = replica(cluster, user={"tokenFile": str(file)})
    extender.start()
    wire(cluster, extender)

    file.write_text(token_for(cluster) + "\n")
    cluster.api.call("DELETE", f"{HOME}/secrets/anchor")
    revoked = type(cluster.api)(cluster.plane.url, cluster.plane.ca, old)
    until(lambda: not revoked.answers("/api/v1/nodes"), "the old token to be refused")
    cluster.settle(quiet=4)
    assert scenarios.rejecting_node(cluster) == (1, ["small"])
    until(lambda: extender.metric("node_writes_total", annotation="memory"), "a write")
    assert extender.metric("stale") == 0


def test_a_node_that_comes_back_under_its_name_starts_clean(cluster):
    extender = install(cluster, tabu={"firstBan": "2m"})
    ban_web_on_the_only_node(cluster)
    cluster.api.delete(objects.node("only"))
    await_metric(extender, "tabus", 0)
    cluster.add_nodes(objects.node("only"))
    assert cluster.await_running("web", timeout=15) == ["only"]


@pytest.mark.parametrize(
    "how", [signal.SIGKILL, signal.SIGSTOP, signal.SIGTERM], ids=lambda s: s.name
)
def test_every_pod_of_a_burst_schedules_whatever_happens_to_the_extender(cluster, extender, how):
    # A frozen extender costs each pod two timeouts of a second, so that burst is a short one.
    size = 12 if how is signal.SIGSTOP else 200
    cluster.add_nodes(*numbered(5, cpu="64"))
    cluster.create(objects.deployment("web", size))
    until(lambda: extender.metric("request_duration_seconds_count"), "the first call")
    extender.process.send_signal(how)
    cluster.create(objects.pod("afterwards"))
    cluster.await_running("web", size, timeout=120)
    cluster.await_running("afterwards")


@pytest.mark.parametrize("restart", [False, True], ids=["sigterm", "killed-and-restarted"])
def test_no_pod_is_left_waiting_on_a_process_that_has_gone(cluster, restart):
    extender = install(cluster, tabu={"firstBan": "6s"})
    ban_web_on_the_only_node(cluster)
    extender.stop(signal.SIGKILL if restart else signal.SIGTERM)
    if restart:
        extender.start()
    cluster.await_running("web", timeout=20)
