"""What an extender adds to the real scheduler's time for each pod.

A machine's speed drifts by more than that within a minute. So three schedulers stay up, one alone,
one with the baseline and one with us, and take short turns; each round gives a paired difference.
Whoever is not in turn is frozen, so that nobody pays for another's watch.

The schedulers collect their garbage between turns. On one core a collection takes as long as all
the cycles of a turn, and falls in some turns only; on a real machine it runs beside them.
"""

import itertools
import random
import signal
import statistics

from extender.sandbox.api import until
from extender.sandbox.cluster import Cluster
from extender.sandbox.processes import stop
from extender.sandbox.seeding import seed
from loadtest import large, samples
from loadtest.rig import GO, Figure, Scheduler, await_rest, baseline_wiring, on_separate_cores

ALGORITHM = "scheduler_scheduling_algorithm_duration_seconds"

# Unthrottled, every pod's binding and its watch events also fall within the timed cycles.
# A turn is too short to use up the stock burst of 100, as any backlog does, so there is none.
_RATES = {
    "cycle": ("stock rate limit", {"qps": 50, "burst": 1}),
    "cycle-unlimited": ("no rate limit", {"qps": -1}),
}
ROWS = tuple(_RATES)
# On a busy host the rounds go on, until the ends of the ratio's interval are this close.
_FEWEST_ROUNDS, _MOST_ROUNDS, _STEADY = 18, 72, 1.25
# No kubelet starts these pods, and they are not to be taken for stuck ones.
_SETTINGS = large.SETTINGS | {"tabu": large.SETTINGS["tabu"] | {"stuckAfter": "2h"}}


def measure(rows, options):
    nodes, pods, rounds = (100, 5, 3) if options.tiny else (1000, 30, None)
    with Cluster(bare=True) as cluster:
        seed(cluster.plane, itertools.chain(large.basics(), large.nodes(nodes)))
        with on_separate_cores(cluster):
            for name, rate in map(_RATES.get, rows):
                times = compare(cluster, {"clientConnection": rate}, pods, options.rounds or rounds)
                ours, theirs = added(times)
                alone = statistics.median(one for one, _, _ in times)
                low, high = interval(times)
                note = f"alone {alone:,.0f} µs; ratio {low:.2f} to {high:.2f}, {len(times)} rounds"
                measure = f"Added to the scheduler's cycle, {name}"
                yield Figure(measure, ours, theirs, "µs", GO, 2, note)


def compare(cluster, rate, pods, rounds):
    """For each round, the time for a pod: alone, with the baseline, and with us."""
    extender = cluster.service(_SETTINGS)
    extender.start()
    arms = [
        Arm(cluster, "alone", rate),
        Arm(cluster, "baseline", baseline_wiring(cluster, extender) | rate),
        Arm(cluster, "default-scheduler", extender.wiring() | rate, extender.process),
    ]
    for arm in arms:
        arm.turn(pods)  # To open its connections and grow its heap.
    times, most = [], rounds or _MOST_ROUNDS
    for order in itertools.islice(itertools.cycle(itertools.permutations(arms)), most):
        taken = {arm: arm.turn(pods) for arm in order}
        times.append([taken[arm] for arm in arms])
        if not rounds and is_steady(times):
            break
    extender.process.send_signal(signal.SIGCONT)
    calls = extender.metric("request_duration_seconds_count", verb="filter")
    assert calls == pods * (len(times) + 1)
    assert not extender.metric("stale")
    for process in (process for arm in arms for process in arm.processes):
        stop(process)
    return times


class Arm:
    _numbers = itertools.count()

    def __init__(self, cluster, name, configuration, *companions):
        self._cluster, self._name = cluster, name
        self._scheduler = Scheduler(cluster, configuration, name, GOGC="off")
        self.processes = [self._scheduler.process, *companions]
        self._seconds = self._count = 0

    def turn(self, pods):
        """Microseconds a pod in the scheduling algorithm, for a backlog that is there at once."""
        scheduler, server = self._scheduler.process, self._cluster.plane.running["kube-apiserver"]
        self._signal(signal.SIGCONT)
        self._await_rest(server)  # It has the others' turns to catch up on.
        self._scheduler.collect_garbage()
        self._await_rest(server)
        scheduler.send_signal(signal.SIGSTOP)
        names = (f"web-{number}" for number in itertools.islice(self._numbers, pods))
        self._cluster.create(*(samples.pod(n, "web", schedulerName=self._name) for n in names))
        scheduler.send_signal(signal.SIGCONT)

        def all_bound():
            self._await_rest(server)  # First, since asking takes time from what is timed.
            unbound = "/api/v1/pods?fieldSelector=spec.nodeName=&resourceVersion=0"
            return not self._cluster.api.items(unbound)

        until(all_bound, "the pods to be bound")
        seconds, count = self._scheduler.metrics(f"{ALGORITHM}_sum", f"{ALGORITHM}_count")
        self._signal(signal.SIGSTOP)
        assert count - self._count == pods
        taken, self._seconds, self._count = seconds - self._seconds, seconds, count
        return taken / pods * 1e6

    def _await_rest(self, server):
        await_rest(*self.processes, server, glance=0.06)

    def _signal(self, number):
        for process in self.processes:
            process.send_signal(number)


def added(times):
    """By us and by the baseline: the medians of the differences within a round."""
    return (
        statistics.median(ours - alone for alone, _, ours in times),
        statistics.median(theirs - alone for alone, theirs, _ in times),
    )


def is_steady(times):
    if len(times) < _FEWEST_ROUNDS or len(times) % 6:  # Each order of the three must count alike.
        return False
    low, high = interval(times)
    return high <= low * _STEADY


def interval(times):
    """How far to trust the ratio, at 90%, by resampling the rounds."""
    chance = random.Random(0)
    draws = (added(chance.choices(times, k=len(times))) for _ in range(2000))
    ratios = sorted(Figure("", *draw, "", "", None).ratio for draw in draws)
    return ratios[100], ratios[-100]
