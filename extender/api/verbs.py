"""The three verbs as bare ASGI, in front of everything else on their port.

The scheduler calls them one at a time for every pod, so they skip FastAPI's routing.
"""

import logging
import time
from collections.abc import Awaitable, Callable, Hashable

import orjson
from starlette.types import ASGIApp, Receive, Scope, Send

from extender.api.limits import MAX_BODY, TooLarge
from extender.api.metrics import VerbMetrics
from extender.api.protocol import (
    BadRequest,
    Body,
    NodesRequest,
    PreemptRequest,
    Reply,
    prioritize_reply,
)
from extender.cluster.watching.view import View
from extender.model.candidates import Candidates
from extender.model.pod import Pod
from extender.policy.engine import Engine

log = logging.getLogger(__name__)

_TOO_MANY_BYTES = f"the limit for request bodies is {MAX_BODY >> 20} MiB"
_ALWAYS_READ = 2 * 2**20
_ONE_BINDING = 0.05
"""While bindings come this fast they set the pace, and a refusal would only put a write of the
pod's status in their queue."""
_JSON = (b"content-type", b"application/json")

_Question = Callable[[Pod, Candidates, float], bool]


class VerbApp:
    def __init__(
        self, engine: Engine, view: View | None, metrics: VerbMetrics, rest: ASGIApp
    ) -> None:
        self._engine = engine
        self._view = None if engine.settings.dry_run else view
        self._metrics = metrics
        self._rest = rest
        self._buffered = 0
        self._passed: tuple[Body, NodesRequest] | None = None
        self._routes: dict[str, Callable[[Body, Hashable], Awaitable[Reply]]] = {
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
                reply = await verb(await self._read(scope, receive), scope["client"])
            else:
                status, reply = 405, _error(f"{path} takes POST")
                headers.append((b"allow", b"POST"))
        except BadRequest as error:
            status, reply = 400, _error(f"not an extender request: {error}")
        except TooLarge as error:
            status, reply = 413, _error(str(error))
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
                raise TooLarge(_TOO_MANY_BYTES)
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
                    raise TooLarge(_TOO_MANY_BYTES)
        finally:
            self._buffered -= len(whole)
        return whole

    async def _filter(self, body: Body, caller: Hashable) -> Reply:
        request, engine = NodesRequest(body), self._engine
        pod, candidates = request.pod, request.candidates
        await self._catch_up(pod, caller)
        await self._wait_while(engine.awaits_departure, request, caller)
        refused = engine.filter(pod, candidates, time.time())
        awaits = engine.awaits_bindings
        if refused and await self._wait_while(awaits, request, caller, free=_ONE_BINDING):
            refused = engine.filter(pod, candidates, time.time())
        if refused:
            self._metrics.count_refusals(refused)
        if request.full_nodes:
            self._metrics.full_nodes.inc()
        self._passed = None if refused or len(body) > _ALWAYS_READ else (body, request)
        return request.filter_reply(refused)

    async def _prioritize(self, body: Body, caller: Hashable) -> bytes:
        # If every node passed, the scheduler sends the very bytes that it sent to `/filter`.
        passed, self._passed, engine = self._passed, None, self._engine
        request = passed[1] if passed and passed[0] == body else NodesRequest(body)
        await self._wait_while(engine.awaits_siblings, request, caller)
        return prioritize_reply(engine.prioritize(request.pod, request.candidates, time.time()))

    async def _catch_up(self, pod: Pod, caller: Hashable) -> None:
        if self._view and self._view.is_behind(pod, caller):
            await self._view.wait_while(lambda: self._engine.is_behind(pod), caller)

    async def _wait_while(
        self, awaits: _Question, request: NodesRequest, caller: Hashable, free: float = 0.0
    ) -> bool:
        """Says whether there was anything to wait for."""
        pod, candidates = request.pod, request.candidates
        if not (self._view and awaits(pod, candidates, time.time())):
            return False
        await self._view.wait_while(lambda: awaits(pod, candidates, time.time()), caller, free)
        return True

    async def _preempt(self, body: Body, caller: Hashable) -> bytes:
        request, engine = PreemptRequest(body), self._engine
        pod = request.pod
        # On a full cluster the scheduler comes here without calling `/filter` first.
        await self._catch_up(pod, caller)
        return request.reply(engine.preempt(pod, request.victims, time.time()))


def _error(message: str) -> bytes:
    return orjson.dumps({"Error": message[:512]})
