"""`POST /route`: the mutating webhook that sends new pods to the second scheduler.

It changes `schedulerName` and nothing else, and it never refuses a pod.
"""

import base64
import logging
import time
from collections.abc import Hashable
from enum import StrEnum
from typing import Annotated, Any, Literal

import msgspec
import orjson
from fastapi import FastAPI, HTTPException, Request, Response
from prometheus_client import CollectorRegistry, Counter
from starlette.requests import ClientDisconnect

from extender.api.metrics import PREFIX
from extender.cluster.clock import Clock
from extender.cluster.decoding import decode
from extender.cluster.scheduler_lease import SchedulerLease
from extender.cluster.watching.view import View
from extender.model import wire
from extender.model.names import APP, APP_LABEL, DEFAULT_SCHEDULER
from extender.model.pod import Pod, read_pod
from extender.policy.engine import Engine

log = logging.getLogger(__name__)

MAX_BODY = 4 * 2**20
"""The API server takes no request above 3 MiB."""
_MAX_BUFFERED = 16 * MAX_BODY
_UNREADABLE = (ValueError, OverflowError)


class Outcome(StrEnum):
    ROUTED = "routed"
    WOULD_ROUTE = "would-route"
    UNTROUBLED = "untroubled"
    SCHEDULER_DOWN = "scheduler-down"
    EXEMPT = "exempt"
    """Not a new pod for the default scheduler, or one of our own."""
    UNREADABLE = "unreadable"


class _Kind(wire.Fields, frozen=True):
    group: str = ""
    kind: str = ""


class Admission(wire.Fields, frozen=True):
    uid: Annotated[str, msgspec.Meta(min_length=1, max_length=128)]
    kind: _Kind = _Kind(kind="Pod")
    operation: str = "CREATE"
    sub_resource: str = ""
    namespace: str = ""
    dry_run: bool | None = False
    object: msgspec.Raw = msgspec.Raw(b"null")


class _Review(wire.Fields, frozen=True):
    api_version: Literal["admission.k8s.io/v1"]
    kind: Literal["AdmissionReview"]
    request: Admission


_REVIEW = msgspec.json.Decoder(_Review)
_POD = msgspec.json.Decoder(wire.Pod)


class Router:
    """With no cluster there is no view and no Lease, and the request alone decides."""

    def __init__(
        self,
        engine: Engine,
        view: View | None,
        lease: SchedulerLease | None,
        registry: CollectorRegistry,
        clock: Clock = time,
    ) -> None:
        self._engine = engine
        self._view = view
        self._lease = lease
        self._clock = clock
        counter = Counter(
            "admissions",
            "New pods that the webhook was asked about, by outcome.",
            ["outcome"],
            PREFIX,
            registry=registry,
        )
        self._counts = {outcome: counter.labels(outcome) for outcome in Outcome}
        scheduler = engine.settings.second_scheduler
        patch = [{"op": "add", "path": "/spec/schedulerName", "value": scheduler}]
        self._patch = {
            "patchType": "JSONPatch",
            "patch": base64.b64encode(orjson.dumps(patch)).decode(),
        }

    async def answer(self, admission: Admission, caller: Hashable) -> dict[str, Any]:
        try:
            outcome = await self._decide(admission, caller)
        except _UNREADABLE as error:
            outcome = Outcome.UNREADABLE
            log.warning("cannot read a new pod", extra={"error": str(error)[:512]})
        if not admission.dry_run:
            self._counts[outcome].inc()
        change = self._patch if outcome is Outcome.ROUTED else {}
        return {"uid": admission.uid, "allowed": True, **change}

    async def _decide(self, admission: Admission, caller: Hashable) -> Outcome:
        request = (admission.operation, admission.kind, admission.sub_resource)
        if request != ("CREATE", _Kind(kind="Pod"), ""):
            return Outcome.EXEMPT
        shape = decode(admission.object, _POD)
        if not shape.spec.containers:
            raise ValueError("it has no containers")
        if (
            shape.spec.node_name
            or shape.spec.scheduler_name not in ("", DEFAULT_SCHEDULER)
            or (shape.metadata.labels or {}).get(APP_LABEL) == APP
        ):
            return Outcome.EXEMPT

        settings = self._engine.settings
        if settings.routing.pods == "troubled":
            namespace = admission.namespace or shape.metadata.namespace
            metadata = msgspec.structs.replace(shape.metadata, namespace=namespace)
            pod = read_pod(msgspec.structs.replace(shape, metadata=metadata))
            if not await self._is_troubled(pod, caller):
                return Outcome.UNTROUBLED
        if self._lease and not self._lease.up:
            return Outcome.SCHEDULER_DOWN
        if not settings.dry_run:
            return Outcome.ROUTED
        if not admission.dry_run:
            # A controller's pod has no name yet.
            name = (shape.metadata.controller or shape.metadata).name
            about = {"namespace": admission.namespace[:63], "workload": name[:253]}
            log.info("would route a pod", extra=about)
        return Outcome.WOULD_ROUTE

    async def _is_troubled(self, pod: Pod, caller: Hashable) -> bool:
        engine = self._engine
        if self._view and engine.expects_news(pod):
            # A controller may replace a failed pod before our watch has shown the failure.
            await self._view.wait_while(lambda: engine.expects_news(pod), caller)
        return engine.bears_on(pod, self._clock.time())


def webhook_app(router: Router) -> FastAPI:
    app = FastAPI(openapi_url=None)
    buffered = 0

    async def read(request: Request) -> bytes:
        """Anything on the pod network can call, so all the bodies together have a limit too."""
        nonlocal buffered
        body = bytearray()
        try:
            async for chunk in request.stream():
                body += chunk
                buffered += len(chunk)
                if len(body) > MAX_BODY or buffered > _MAX_BUFFERED:
                    limit = f"the limit for request bodies is {MAX_BODY >> 20} MiB"
                    raise HTTPException(413, limit, {"connection": "close"})
        finally:
            buffered -= len(body)
        return bytes(body)

    async def route(request: Request) -> Response:
        try:
            review = decode(await read(request), _REVIEW)
        except (*_UNREADABLE, ClientDisconnect) as error:
            raise HTTPException(400, f"not an AdmissionReview: {str(error)[:512]}") from None
        response = await router.answer(review.request, request.client)
        reply = {"apiVersion": review.api_version, "kind": review.kind, "response": response}
        return Response(orjson.dumps(reply), media_type="application/json")

    app.add_route("/route", route, ["POST"])
    return app
