"""Everything that is measured on the large cluster."""

import json
import subprocess
import time

import psutil

from extender.sandbox import objects
from extender.sandbox.api import until
from extender.sandbox.cluster import Cluster
from extender.sandbox.processes import stop
from extender.sandbox.seeding import seed
from extender.sandbox.service import COMMAND
from loadtest import large, samples
from loadtest.rig import (
    BACK,
    FRONT,
    GO,
    Caller,
    Figure,
    medians,
    on_separate_cores,
    pin,
    start_baseline,
    tail,
)


def measure(count):
    with Cluster(bare=True) as cluster:
        large.populate(cluster, count)
        extender = cluster.service(large.SETTINGS)
        yield from start_up(cluster, extender)
        names = [samples.node_name(number) for number in range(count)]
        with on_separate_cores(cluster):
            pin(FRONT, extender.process)
            callers = [Caller(extender.port), Caller(start_baseline(cluster.processes))]
            [pod] = cluster.create(large.pending("plain"))
            typical = Caller.request(samples.offer(pod, names[:500]))
            with large.churn(cluster):
                yield from round_trips(cluster, callers, pod, names)
                end = time.monotonic() + 20
                yield from limits(
                    "steady", tail(callers[0], typical, lambda: time.monotonic() < end), 5
                )
                yield from all_owing(cluster, extender, callers, names[:500])
            yield from relist(cluster, extender, typical, large.blocked_daemonset(count))
            yield from planning(extender, typical, count)
        extender.stop()
        yield from commands(cluster)


def timed(action):
    began = time.monotonic()
    action()
    return time.monotonic() - began


def megabytes(process):
    return psutil.Process(process.pid).memory_info().rss / 1e6


def start_up(cluster, extender):
    await_cache(cluster)
    theirs = timed(lambda: cluster.plane.start_scheduler({}))
    scheduler = cluster.plane.running["kube-scheduler"]
    their_memory = megabytes(scheduler)
    stop(scheduler)
    yield Figure("Time to ready", timed(extender.start), theirs, "s", "kube-scheduler", 1)
    yield Figure("Memory", megabytes(extender.process), their_memory, "MB", "kube-scheduler", 10)


def await_cache(cluster):
    """Until the API server has finished its own start-up, which is not to be counted."""
    cached = "/api/v1/namespaces/kube-system/pods?resourceVersion=0"
    until(lambda: cluster.api.answers(cached), "the API server's cache", 600)
    server = psutil.Process(cluster.plane.running["kube-apiserver"].pid)
    until(lambda: server.cpu_percent(1) < 20, "the API server to rest", 600)


def round_trips(cluster, callers, plain, names):
    [banned] = cluster.create(large.pending("banned", "banned"))
    nodes = [samples.node(number) for number in range(500)]
    for measure, body, refused, target in (
        ("100 names", samples.offer(plain, names[:100]), 0, 1.5),
        ("500 names", samples.offer(plain, names[:500]), 0, 2),
        (f"{len(names):,} names", samples.offer(plain, names), 0, 5),
        ("500 names, 3 tabu", samples.offer(banned, names[:500]), 3, 2),
        (f"{len(names):,} names, 3 tabu", samples.offer(banned, names), 3, 3),
        ("500 full Nodes", samples.offer(plain, nodes=nodes), 0, 4),
        ("500 full Nodes, 3 tabu", samples.offer(banned, nodes=nodes), 3, 4),
    ):
        times = medians(callers, [Caller.request(body)])
        assert callers[0].count(b"recently rejected") == refused
        yield Figure(f"Filter, {measure}", *times, "µs", GO, target)
    for measure, pod in (("no opinion", plain), ("3 avoided", banned)):
        times = medians(callers, [Caller.request(samples.offer(pod, names[:500]), "prioritize")])
        yield Figure(f"Prioritize, 500 names, {measure}", *times, "µs", GO, None)


def all_owing(cluster, extender, callers, names):
    [daemonset] = cluster.create(objects.daemonset("owed", "100m"))
    cluster.create(*large.daemon_pods(daemonset, "100m", len(names)))
    pods = cluster.create(*(large.pending(f"flying-{n}", cpu="5m") for n in range(200)))
    until(lambda: extender.metric("holds") == len(names), "the holds")
    times = medians(callers, [Caller.request(samples.offer(pod, names)) for pod in pods], 4)
    assert extender.metric("pods_in_flight") >= len(pods)
    yield Figure("Filter, 500 names all owing, 200 pods in flight", *times, "µs", GO, 0.5)
    cluster.api.delete(daemonset)
    until(lambda: extender.metric("holds") == 0, "the holds to end")


def limits(when, figures, limit):
    p99, worst = figures
    yield Figure(f"Filter p99, {when}", p99, limit, "ms", "the limit", 1)
    yield Figure(f"Filter worst, {when}", worst, 1000, "ms", "httpTimeout", None)


def relist(cluster, extender, request, unseen):
    """Objects are added while the API server is down, so the watches get a 410."""
    seed(cluster.plane, unseen)
    pin(BACK, cluster.plane.running["kube-apiserver"])
    until(lambda: extender.metric("lists_total", kind="pods") > 1, "the relist", 600)
    figures = tail(Caller(extender.port), request, lambda: not extender.is_ready())
    yield from limits("during a relist", figures, 15)
    yield Figure("Memory after the relist", megabytes(extender.process), 300, "MB", "the budget", 1)


def planning(extender, request, count):
    def is_planning():
        return extender.metric("eviction_delays_total") < count

    assert is_planning()
    figures = tail(Caller(extender.port), request, is_planning)
    yield from limits(f"planning for {count:,} full nodes", figures, 5)


def commands(cluster):
    def seconds(*command):
        command = [*command, "--kubeconfig", cluster.plane.kubeconfig]
        return timed(lambda: subprocess.run(command, check=True, capture_output=True))

    kubectl = seconds(cluster.plane.programs / "kubectl", "get", "pods", "-A")
    manifest = cluster.processes.directory / "new.json"
    manifest.write_text(json.dumps(objects.daemonset("new", "4")))
    for name, command in {
        "list": ["list"],
        "explain": ["explain", "banned"],
        "daemons": ["daemons"],
        "daemons -f": ["daemons", "-f", manifest],
    }.items():
        ours = seconds(*COMMAND, *command)
        yield Figure(f"`{name}`", ours, kubectl, "s", "`kubectl get pods -A`", 1)
