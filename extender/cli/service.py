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
from extender.api.metrics import VerbMetrics
from extender.api.probes import probe_app
from extender.api.server import MutualTls, Server
from extender.api.verbs import VerbApp
from extender.cli.logs import log_as_json
from extender.cli.readings import readings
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
            registry.register(readings(engine, controller))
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
