"""A large release goes wrong: every stuck pod is evidence that the extender keeps weighing."""

import itertools
import time

from extender.sandbox import statuses
from extender.sandbox.api import until
from extender.sandbox.cluster import Cluster
from extender.sandbox.seeding import seed
from loadtest import large, samples
from loadtest.at_scale import Stage, limits
from loadtest.rig import tail

ROWS = ("release",)


def measure(_rows, options):
    count = 100 if options.tiny else 2000
    stuck = 2 * count
    with Cluster(bare=True) as cluster:
        seed(cluster.plane, itertools.chain(large.basics(), large.nodes(count), replicas(count)))
        stage = Stage(cluster, count, seconds=1 if options.tiny else 10)
        with stage.timing() as callers:
            until(lambda: stage.extender.metric("stuck_pods") == stuck, "the stuck pods", 300)
            end, during = time.monotonic() + stage.seconds, f"{stuck:,} replicas stuck"
            yield limits(
                during, tail(callers[0], stage.call(500), lambda: time.monotonic() < end), 5
            )
            yield stage.stall(during, lambda: time.sleep(stage.seconds))


def replicas(count):
    """On each node one that runs, and two that came later and wait for a volume."""
    yield from samples.owners("shop", replicas=3 * count, ready=count)
    for number in range(3 * count):
        pod = samples.pod(f"shop-{number}", "shop", on=samples.node_name(number % count))
        if number >= count:
            bound = time.time() - 600
            scheduled = {"type": "PodScheduled", "status": "True"}
            scheduled["lastTransitionTime"] = statuses.stamp(bound)
            pod["status"] = {"phase": "Pending", "conditions": [scheduled]}
            pod["status"] = statuses.following(pod, bound)
        yield pod
