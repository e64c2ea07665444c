"""The wiring behind `serve`: two servers and the controller on one event loop."""

import asyncio
import contextlib
import gc
import logging
import signal
from typing import NamedTuple

from prometheus_client import CollectorRegistry, ProcessCollector, disable_created_metrics
from starlette.types import ASGIApp

from extender.api.manual import manual_app
from extender.api.metrics import Readings, VerbMetrics
from extender.api.probes import probe_app
from extender.api.server import MutualTls, Server
from extender.api.verbs import VerbApp
from extender.cli.logs import log_as_json
from extender.cli.terminal import Failure
from extender.cluster.client import Client
from extender.controller.controller import Controller
from extender.policy.engine import Engine
from extender.policy.settings import Settings

log = logging.getLogger(__name__)


class Address(NamedTuple):
    host: str
    port: int
    tls: MutualTls | None = None

    def __str__(self) -> str:
        return f"{self.host}:{self.port}"


async def run_service(
    settings: Settings, client: Client | None, verbs: Address, probes: Address
) -> None:
    log_as_json()
    stop = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)

    async with client or contextlib.nullcontext():
        engine = Engine(settings)
        controller = Controller(client, engine) if client else None
        disable_created_metrics()  # type: ignore[no-untyped-call]
        registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        if controller:
            registry.register(_readings(engine, controller))
        view = controller.view if controller else None
        servers = [
            _bind(VerbApp(engine, view, VerbMetrics(registry), manual_app(engine)), verbs),
            _bind(probe_app(registry, lambda: view is None or engine.state.fresh), probes),
        ]
        gc.freeze()
        log.info("listening", extra={"verbs": verbs, "probes": probes})

        async with asyncio.TaskGroup() as tasks:
            listening = [tasks.create_task(server.listen()) for server in servers]
            background = tasks.create_task(controller.run()) if controller else None
            await stop.wait()
            # The verbs stop first, so that no pod is refused after the last wake-up.
            for server in servers:
                server.should_exit = True
            await asyncio.wait(listening)
            if background:
                background.cancel()
        if controller:
            await controller.hand_over()
        log.info("stopped")


def _bind(app: ASGIApp, address: Address) -> Server:
    try:
        return Server(app, *address)
    except OSError as error:
        files = " with --tls-cert, --tls-key and --client-ca" if address.tls else ""
        raise Failure(f"cannot listen on {address}{files}: {error}") from None


def _readings(engine: Engine, controller: Controller) -> Readings:
    state, view, evictor = engine.state, controller.view, controller.evictor
    readings = Readings()
    gauge, counter = readings.gauge, readings.counter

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
    return readings
