"""The metrics that are read off the policy and the controller when Prometheus scrapes."""

from extender.api.metrics import Readings
from extender.controller.controller import Controller
from extender.policy.engine import Engine


def readings(engine: Engine, controller: Controller) -> Readings:
    state, view, evictor = engine.state, controller.view, controller.evictor
    found = Readings()
    gauge, counter = found.gauge, found.counter

    def tabus() -> dict[str, int]:
        return {
            "rejected": engine.bans.by_node.size(),
            "pressure": engine.avoidance.pressure.size(),
            "evicted": engine.avoidance.evicted.size(),
        }

    gauge("stale", "1 while the view is unsynced or stale.", lambda: not state.fresh)
    gauge("leader", "1 while this replica holds the Lease.", lambda: controller.lease.leading)
    gauge("tabus", "Tabus in force, by cause.", tabus, "cause")
    gauge(
        "black_hole_nodes", "Nodes closed as black holes.", lambda: len(engine.black_holes.nodes())
    )
    gauge("paced_workloads", "Workloads paced as poison.", lambda: len(engine.pacing.paces))
    gauge("holds", "Nodes that owe a daemon pod.", lambda: len(engine.holds.by_node))
    gauge("pods_in_flight", "Pods passed and not yet seen bound.", lambda: len(engine.flights))
    gauge("pods_waiting", "Pods left with no node by a refusal.", lambda: len(engine.wakeups))
    gauge(
        "objects",
        "Objects in the view.",
        lambda: {watch.feed.kind.plural: len(watch.feed.keys) for watch in view.watches},
        "kind",
    )
    gauge(
        "stuck_daemon_nodes",
        "Nodes without a running pod of a DaemonSet, as the leader last found.",
        lambda: controller.daemons.stuck,
        *("daemonset_namespace", "daemonset", "reason"),
    )
    counter(
        "lists",
        "Full lists begun.",
        lambda: {watch.feed.kind.plural: watch.lists for watch in view.watches},
        "kind",
    )
    counter("pods_bound", "Pods seen bound by daemons.schedulers.", lambda: engine.pods_bound)
    counter("watch_wait_seconds", "Time that verbs waited for the watch.", lambda: view.waited)
    counter(
        "node_writes",
        "Writes to node annotations.",
        lambda: {"memory": controller.memory.count, "woken-at": controller.waker.count},
        "annotation",
    )
    counter("evictions", "Eviction attempts, by outcome.", lambda: evictor.outcomes, "outcome")
    counter("eviction_delays", "Looks that ended in no eviction.", lambda: evictor.delays, "reason")
    return found
