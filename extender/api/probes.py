"""The probe port. It shares the verbs' event loop, so a hung loop fails `/healthz`."""

from collections.abc import Callable

from fastapi import FastAPI, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, generate_latest


def probe_app(registry: CollectorRegistry, is_ready: Callable[[], bool]) -> FastAPI:
    app = FastAPI(openapi_url=None, default_response_class=PlainTextResponse)

    @app.get("/healthz")
    async def healthz() -> str:
        return "ok\n"

    @app.get("/readyz")
    async def readyz() -> Response:
        if is_ready():
            return PlainTextResponse("ok\n")
        return PlainTextResponse("the view of the cluster is unsynced or stale\n", 503)

    @app.get("/metrics")
    async def metrics() -> Response:
        return Response(generate_latest(registry), media_type=CONTENT_TYPE_LATEST)

    return app
