"""Nodes join under a backlog: when the extender has most to do, and is of most use."""

import collections
import contextlib
import math
import statistics
import time
from typing import NamedTuple

from extender.sandbox import objects
from extender.sandbox.api import until
from extender.sandbox.cluster import Cluster
from extender.sandbox.programs import SandboxError
from extender.sandbox.seeding import seed
from loadtest import large, samples
from loadtest.rig import GO, Figure, Scheduler, await_rest, baseline_wiring

DAEMONSETS = 8
WAITING, FITTING = 20, 14
"""For each node of 8 CPUs: pods of 500m, and those that fit beside the daemon pods of 100m."""

OURS, STOCK, PRIORITY = "tabu-extender", "stock", "stock with a PriorityClass"
_ARMS = {"storm": (STOCK, GO, OURS), "priority": (PRIORITY, OURS)}
ROWS = (*_ARMS, "storm-limited")
_STOCK_LIMIT = {"clientConnection": {"qps": 50, "burst": 100}}


class Run(NamedTuple):
    bound: float
    """Seconds until as many pods are bound as fit beside the daemons."""
    running: float
    """Until they and every daemon pod run. Without us or a PriorityClass they never do."""
    daemons: int
    preempted: int


def measure(rows, options):
    nodes, rounds = (5, 1) if options.tiny else (100, 3)
    if unlimited := [row for row in rows if row in _ARMS]:
        yield from with_no_rate_limit(unlimited, nodes, options.rounds or rounds)
    if "storm-limited" in rows:
        # The limit sets the pace, so one round is enough.
        ours, stock = (one_run(arm, nodes, _STOCK_LIMIT).bound for arm in (OURS, STOCK))
        measure = f"{nodes} nodes join, stock rate limit: time to bind {nodes * FITTING:,} pods"
        yield Figure(measure, ours, stock, "s", STOCK, 1 / 1.5)


def with_no_rate_limit(rows, nodes, rounds):
    runs = {arm: [] for row in rows for arm in _ARMS[row]}
    for turn in range(rounds):
        for arm in reversed(runs) if turn % 2 else runs:
            runs[arm].append(one_run(arm, nodes, {}))
    middle = {
        arm: Run(*map(statistics.median, zip(*some, strict=True))) for arm, some in runs.items()
    }
    ours = middle[OURS]

    def spread(field, *arms):
        each = {arm: sorted(getattr(run, field) for run in runs[arm]) for arm in arms}
        return "; ".join(f"{arm} {s[0]:.3g} to {s[-1]:.3g} s" for arm, s in each.items())

    if "storm" in rows:
        measure = f"{nodes} nodes join: time to bind {nodes * FITTING:,} pods"
        for arm, target in ((GO, 1), (STOCK, 1 / 1.5)):
            note = spread("bound", OURS, arm)
            yield Figure(measure, ours.bound, middle[arm].bound, "s", arm, target, note)
        left = [nodes * DAEMONSETS - middle[arm].daemons for arm in (OURS, STOCK)]
        yield Figure(f"{nodes} nodes join: daemon pods left out", *left, "pods", STOCK, math.inf)
    if "priority" in rows:
        other, note = middle[PRIORITY], spread("running", OURS, PRIORITY)
        measure = f"{nodes} nodes join: time until everything runs"
        yield Figure(measure, ours.running, other.running, "s", PRIORITY, 1, note)
        most = max(run.preempted for run in runs[OURS])
        measure = f"{nodes} nodes join: preempted or evicted"
        yield Figure(measure, most, other.preempted, "pods", PRIORITY, math.inf)


def one_run(arm, count, rate):
    """On a new cluster. The clock starts when the nodes begin to turn Ready."""
    with Cluster(bare=True) as cluster:
        seed(
            cluster.plane, backlog(count, {"priorityClassName": "high"} if arm == PRIORITY else {})
        )
        cluster.kubelets.observe = tally = Tally(count)
        cluster.plane.start_controllers()
        cluster.kubelets.start()
        extender = cluster.service(large.SETTINGS)
        if arm == OURS:
            extender.start()
        nodes = cluster.create(*(objects.node(samples.node_name(n), "8") for n in range(count)))
        wiring = {OURS: extender.wiring, GO: lambda: baseline_wiring(cluster, extender)}
        scheduler = Scheduler(cluster, wiring.get(arm, dict)() | rate)
        everyone = [scheduler.process, *cluster.plane.running.values()]

        def has_parked_all():
            await_rest(*everyone, glance=0.5)
            [parked] = scheduler.metrics("scheduler_pending_pods", queue="unschedulable")
            return parked == count * WAITING

        until(has_parked_all, "the backlog", 300)
        began = time.monotonic()
        cluster.set_taints(nodes, [])
        until(lambda: tally.bound_at, "the pods to be bound", 300)
        if arm in (OURS, PRIORITY):
            with contextlib.suppress(SandboxError):  # That it never does is a result too.
                until(lambda: tally.running_at, "everything to run", 120)
        elif arm == STOCK:
            until(lambda: tally.counts["daemon", "decided"] == count * DAEMONSETS, "the daemons")
        times = (at - began if at else math.inf for at in (tally.bound_at, tally.running_at))
        return Run(*times, tally.counts["daemon", "bound"], len(cluster.disrupted()))


def backlog(count, daemon_spec):
    account = {"apiVersion": "v1", "kind": "ServiceAccount"}
    yield account | {"metadata": {"name": "default", "namespace": "default"}}
    yield objects.priority_class("high", 1000)
    yield from (large.daemonset(f"agent-{n}", **daemon_spec) for n in range(DAEMONSETS))
    for app in (f"app-{number}" for number in range(WAITING)):
        replicaset = objects.workload("ReplicaSet", app, count, "500m")
        replicaset["metadata"]["uid"] = samples.uid_of(app)
        yield replicaset
        owner = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "controller": True}
        owner |= {"name": app, "uid": samples.uid_of(app)}
        for number in range(count):
            pod = objects.pod(f"{app}-{number}", "500m", priority=0)
            pod["metadata"] |= {"labels": {"app": app}, "ownerReferences": [owner]}
            yield pod | {"status": {"phase": "Pending", "qosClass": "Burstable"}}


class Tally:
    """Follows the pod watch, and notes when each goal is first reached."""

    def __init__(self, nodes):
        self._wanted = {"app": nodes * FITTING, "daemon": nodes * DAEMONSETS}
        self._states = {}
        self.counts = collections.Counter()
        self.bound_at = self.running_at = None

    def __call__(self, pod, gone):
        metadata, status, counts = pod["metadata"], pod["status"], self.counts
        kind = "daemon" if metadata["name"].startswith("agent") else "app"
        facts = {
            "decided": "conditions" in status,
            "bound": "nodeName" in pod["spec"],
            "running": status["phase"] == "Running",
        }
        stays = not gone and "deletionTimestamp" not in metadata
        counts.subtract(self._states.get(metadata["uid"], ()))
        self._states[metadata["uid"]] = [(kind, f) for f, holds in facts.items() if holds and stays]
        counts.update(self._states[metadata["uid"]])
        if not self.bound_at and counts["app", "bound"] >= self._wanted["app"]:
            self.bound_at = time.monotonic()
        if not self.running_at and all(counts[k, "running"] >= n for k, n in self._wanted.items()):
            self.running_at = time.monotonic()
