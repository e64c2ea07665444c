"""The three verbs as bare ASGI, in front of everything else on their port.

The scheduler calls them one at a time for every pod, so they skip FastAPI's routing.
"""

import logging
import time
from collections.abc import Awaitable, Callable

import orjson
from starlette.types import ASGIApp, Receive, Scope, Send

from extender.api.metrics import VerbMetrics
from extender.api.protocol import (
    BadRequest,
    Body,
    OfferRequest,
    PreemptRequest,
    Reply,
    prioritize_reply,
)
from extender.cluster.view import View
from extender.policy.engine import Engine

log = logging.getLogger(__name__)

MAX_BODY = 128 * 2**20
"""About 26 kB for each of 5,000 full Nodes."""
_ALWAYS_READ = 2 * 2**20
_JSON = (b"content-type", b"application/json")


class _TooLarge(Exception):
    pass


class VerbApp:
    def __init__(
        self, engine: Engine, view: View | None, metrics: VerbMetrics, rest: ASGIApp
    ) -> None:
        self._verbs = engine.verbs
        self._view = view
        self._metrics = metrics
        self._rest = rest
        self._buffered = 0
        self._routes: dict[str, Callable[[Body], Awaitable[Reply]]] = {
            "/filter": self._filter,
            "/prioritize": self._prioritize,
            "/preempt": self._preempt,
        }

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        path = scope["path"]
        verb = self._routes.get(path)
        if verb is None:
            return await self._rest(scope, receive, send)
        started = time.perf_counter()
        status, headers = 200, [_JSON]
        try:
            if scope["method"] == "POST":
                reply = await verb(await self._read(scope, receive))
            else:
                status, reply = 405, _error(f"{path} takes POST")
                headers.append((b"allow", b"POST"))
        except BadRequest as error:
            status, reply = 400, _error(f"not an extender request: {error}")
        except _TooLarge:
            status, reply = 413, _error(f"the limit for request bodies is {MAX_BODY >> 20} MiB")
            headers.append((b"connection", b"close"))
        if isinstance(reply, bytes):
            headers.append((b"content-length", b"%d" % len(reply)))
        await send({"type": "http.response.start", "status": status, "headers": headers})
        if not isinstance(reply, bytes):
            for piece in reply:
                await send({"type": "http.response.body", "body": piece, "more_body": True})
            reply = b""
        await send({"type": "http.response.body", "body": reply})
        if status == 200:
            self._metrics.observe[path](time.perf_counter() - started)
        else:
            self._metrics.bad_requests.labels(path[1:]).inc()
            # The scheduler discards the body of an error, so the cause must be in our own log.
            log.warning("bad request", extra={"verb": path, "error": reply.decode()})
        return None

    async def _read(self, scope: Scope, receive: Receive) -> Body:
        for name, value in scope["headers"]:
            if name == b"content-length" and int(value) > MAX_BODY:
                raise _TooLarge
        message = await receive()
        body: bytes = message.get("body", b"")
        if not message.get("more_body"):
            return body

        # Large bodies share the limit, so that many at once cost no more memory than one.
        whole = bytearray(body)
        self._buffered += len(body)
        try:
            while message.get("more_body"):
                message = await receive()
                whole += (body := message.get("body", b""))
                self._buffered += len(body)
                if self._buffered > MAX_BODY and len(whole) > _ALWAYS_READ:
                    raise _TooLarge
        finally:
            self._buffered -= len(whole)
        return whole

    async def _filter(self, body: Body) -> Reply:
        request = OfferRequest(body)
        pod, offer, view = request.pod, request.offer, self._view
        if view and view.is_behind(pod):
            await view.wait_while(lambda: view.is_behind(pod))
        if view and self._verbs.awaits_departure(pod, offer, time.time()):
            await view.wait_while(lambda: self._verbs.awaits_departure(pod, offer, time.time()))
        refused = self._verbs.filter(pod, offer, time.time())
        if refused:
            self._metrics.count_refusals(refused)
        if request.full_nodes:
            self._metrics.full_nodes.inc()
        return request.filter_reply(refused)

    async def _prioritize(self, body: Body) -> bytes:
        request = OfferRequest(body)
        pod = request.pod
        if self._view and self._verbs.awaits_siblings(pod):
            await self._view.wait_while(lambda: self._verbs.awaits_siblings(pod))
        return prioritize_reply(self._verbs.prioritize(pod, request.offer, time.time()))

    async def _preempt(self, body: Body) -> bytes:
        request = PreemptRequest(body)
        pod, view = request.pod, self._view
        # On a full cluster the scheduler comes here without calling `/filter` first.
        if view and view.is_behind(pod):
            await view.wait_while(lambda: view.is_behind(pod))
        return request.reply(self._verbs.preempt(pod, request.victims, time.time()))


def _error(message: str) -> bytes:
    return orjson.dumps({"Error": message[:512]})
