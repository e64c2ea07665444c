"""`make soak`: ten minutes of pods and nodes coming and going, to show that memory stays flat."""

import argparse
import collections
import contextlib
import itertools
import random
import statistics
import sys
import time

import psutil

from extender.sandbox import objects
from extender.sandbox.api import Refused
from extender.sandbox.cluster import Cluster

# Short lives for everything that is remembered, so that ten minutes see many generations of it.
SETTINGS = {
    "cluster": {"watchTimeout": "3s"},
    "daemons": {"holdExpected": "10s", "holdPending": "20s"},
    "tabu": {"firstBan": "2s", "avoidAfterRejection": "20s", "avoidAfterEviction": "20s"},
}
ALLOWED_GROWTH = 1.02


def fill_tls_buffers(cluster, extender):
    """A connection's buffers grow to the largest burst that it has carried, which looks like a slow
    leak. Each renewal moves the pod watch to another connection, so give them all their burst now.
    """
    [pod] = cluster.create(objects.pod("ballast"))
    process = psutil.Process(extender.process.pid)
    for turn in range(300):
        process.suspend()
        for key in ("a", "b"):
            cluster.api.annotate(pod, key, str(turn).ljust(120_000))
        process.resume()
        time.sleep(0.5)
    cluster.api.delete(pod)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=10)
    seconds = parser.parse_args().minutes * 60
    chance = random.Random(0)
    with Cluster() as cluster:
        extender = cluster.service(SETTINGS)
        cluster.schedule(extender)
        fill_tls_buffers(cluster, extender)
        cluster.kubelets.rejection = lambda pod: "OutOfcpu" if chance.random() < 0.05 else None
        cluster.create(objects.daemonset("agent"))
        nodes, apps, readings = collections.deque(), collections.deque(), []
        began = time.monotonic()
        for turn in itertools.takewhile(
            lambda _: time.monotonic() < began + seconds, itertools.count()
        ):
            nodes += cluster.add_nodes(objects.node(f"node-{turn}"))
            apps += cluster.create(objects.deployment(f"app-{turn}", 10, f"{100 + turn % 200}m"))
            if turn >= 20:
                cluster.api.delete(apps.popleft())
                cluster.api.delete(node := nodes.popleft())
                # The sandbox runs no controller that would collect a deleted node's pods.
                there = (
                    f"fieldSelector=spec.nodeName={node['metadata']['name']}&gracePeriodSeconds=0"
                )
                cluster.api.call("DELETE", f"/api/v1/namespaces/default/pods?{there}")
            for pod in cluster.pods(f"app-{turn - 5}", "Running")[:2]:
                with contextlib.suppress(Refused):
                    cluster.api.evict(pod)
            # Less the pages of files, which the kernel may take back at any time and hide a leak.
            memory = psutil.Process(extender.process.pid).memory_info()
            readings.append((memory.rss - memory.shared) / 1e6)
            time.sleep(0.4)
        pods, turns = len(cluster.kubelets.history), len(readings)

    tenths = [
        statistics.median(readings[turns * n // 10 : turns * (n + 1) // 10]) for n in range(10)
    ]
    print(f"{pods:,} pods and {turns:,} nodes came and went.")
    print("Anonymous MB in each tenth of the run:", " ".join(f"{value:.1f}" for value in tenths))
    return int(tenths[-1] > tenths[4] * ALLOWED_GROWTH)


if __name__ == "__main__":
    sys.exit(main())
