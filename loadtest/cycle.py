"""What an extender adds to the real scheduler's time for each pod."""

import itertools
import statistics
import time

import urllib3

from extender.sandbox.cluster import Cluster
from extender.sandbox.processes import stop
from extender.sandbox.seeding import seed
from extender.sandbox.service import sum_samples
from loadtest import large, samples
from loadtest.rig import GO, Figure, on_separate_cores, start_baseline

NODES, PODS, ROUNDS = 1000, 600, 5
ALGORITHM = "scheduler_scheduling_algorithm_duration_seconds"

# Unthrottled, every pod's binding and its watch events also fall within the timed cycles.
RATES = {"stock rate limit": {"qps": 50, "burst": 100}, "no rate limit": {"qps": -1}}


def measure():
    with Cluster(bare=True) as cluster:
        seed(cluster.plane, itertools.chain(large.basics(), large.nodes(NODES)))
        with on_separate_cores(cluster):
            extender = cluster.service(large.SETTINGS)
            go = extender.wiring()
            go["extenders"][0]["urlPrefix"] = (
                f"http://127.0.0.1:{start_baseline(cluster.processes)}"
            )
            for name, rate in RATES.items():
                rounds = [one_round(cluster, extender, go, rate) for _ in range(ROUNDS)]
                ours, theirs = map(statistics.median, zip(*rounds, strict=True))
                yield Figure(f"Added to the scheduler's cycle, {name}", ours, theirs, "µs", GO, 2)


def one_round(cluster, extender, go, rate):
    alone = per_pod(cluster, {}, rate)
    theirs = per_pod(cluster, go, rate)
    extender.start()
    ours = per_pod(cluster, extender.wiring(), rate)
    assert extender.metric("request_duration_seconds_count", verb="filter") == PODS
    extender.stop()
    return ours - alone, theirs - alone


def per_pod(cluster, configuration, rate):
    """Microseconds in the scheduling algorithm, for a backlog that is there at the start."""
    cluster.create(*(samples.pod(f"web-{number}", "web") for number in range(PODS)))
    cluster.plane.start_scheduler(configuration | {"clientConnection": rate})
    pool = urllib3.PoolManager(ca_certs=cluster.plane.ca)
    for _ in range(15):
        time.sleep(4)  # Seldom, since a scrape takes time on the scheduler's core.
        url = f"https://127.0.0.1:{cluster.plane.scheduler_port}/metrics"
        text = pool.request("GET", url).data.decode()
        if (count := sum_samples(text, f"{ALGORITHM}_count", {})) >= PODS:
            break
    assert count == PODS
    stop(cluster.plane.running["kube-scheduler"])
    cluster.api.call("DELETE", "/api/v1/namespaces/default/pods?gracePeriodSeconds=0")
    return sum_samples(text, f"{ALGORITHM}_sum", {}) / count * 1e6
