"""Requests to the API server, as bytes."""

import asyncio
import random
import re
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import aiohttp
import msgspec
import orjson

from extender.cluster.access.credentials import Credentials
from extender.cluster.access.kubeconfig import find_target
from extender.cluster.access.proxies import NETWORK_ERRORS, open_session
from extender.cluster.decoding import decode
from extender.cluster.errors import ApiError, ClusterError, read_status
from extender.model.names import APP

__all__ = ["JSON_PATCH", "MERGE_PATCH", "ApiError", "Client", "ClusterError", "Query"]

Query = Mapping[str, str | int]

MERGE_PATCH = "application/merge-patch+json"
JSON_PATCH = "application/json-patch+json"

_ANY = msgspec.json.Decoder()
_TIME_TO_ANSWER = 1
_HEADERS = {
    "User-Agent": APP,
    "Accept": "application/json",
    "Content-Type": "application/json",
    # No gzip: inflating a list would hold up the event loop that answers the scheduler.
    "Accept-Encoding": "identity",
}


class Client:
    def __init__(
        self,
        kubeconfig: Path | None = None,
        context: str | None = None,
        *,
        as_user: str | None = None,
        as_groups: Sequence[str] = (),
    ) -> None:
        self._choice = kubeconfig, context
        self._impersonation = as_user, as_groups
        self.is_chosen = bool(kubeconfig or context or as_user or as_groups)
        """Whether anything was asked for beyond the defaults."""
        self.namespace = "default"
        """That of the kubeconfig's context."""
        self.server = ""

    async def __aenter__(self) -> "Client":
        target = find_target(*self._choice)
        cluster = target.cluster
        self.namespace, self.server = target.namespace, cluster.server
        self._server_name = cluster.tls_server_name or None
        self._credentials = Credentials(target, *self._impersonation)
        await self._credentials.get()  # Now, so that a sign-in runs against no request's timeout.
        self._session = open_session(cluster.server, cluster.proxy_url, cluster.tls_server_name)
        return self

    async def __aexit__(self, *_: object) -> None:
        self._credentials.close()
        await self._session.close()

    @asynccontextmanager
    async def open(
        self,
        method: str,
        path: str,
        query: Query | None = None,
        body: object = None,
        *,
        headers: Mapping[str, str] | None = None,
        timeout: aiohttp.ClientTimeout,
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        """A successful response, unread. Every failure, while reading too, is an ApiError."""
        url = f"{self.server}{path}?{urlencode(query)}" if query else f"{self.server}{path}"
        try:
            response = await self._send(method, url, body, headers, timeout)
            if response.status == 401:  # The credentials may have been rotated.
                response.close()
                response = await self._send(method, url, body, headers, timeout)
            async with response:
                if response.status >= 300:
                    pause = response.headers.get("Retry-After", "")
                    error = read_status(await response.read(), response.status, pause)
                    scope = re.search("/namespaces/([^/]+)/", path)
                    if error.status == 404 and scope:
                        error = ApiError(404, f"{error} in namespace {scope[1]}")
                    raise error
                if response.content_type != "application/json":  # A sign-in page, say.
                    raise ApiError(0, f"{self.server} does not answer as an API server does")
                yield response
        except aiohttp.ClientHttpProxyError as failure:  # Its text holds the proxy's password.
            raise self._no_answer(f"the proxy answered {failure.status}") from None
        except NETWORK_ERRORS as failure:
            raise self._no_answer(str(failure) or "timed out") from None

    async def _send(
        self,
        method: str,
        url: str,
        body: object,
        extra: Mapping[str, str] | None,
        timeout: aiohttp.ClientTimeout,
    ) -> aiohttp.ClientResponse:
        try:
            credential = await self._credentials.get()
        except ClusterError as error:
            raise ApiError(0, str(error)) from None
        response = await self._session.request(
            method,
            url,
            data=None if body is None else orjson.dumps(body),
            headers=[*(_HEADERS | dict(extra or {})).items(), *credential.headers],
            ssl=credential.tls,
            server_hostname=self._server_name,
            timeout=timeout,
        )
        if response.status == 401:
            self._credentials.reject(credential)
        return response

    def _no_answer(self, problem: str) -> ApiError:
        return ApiError(0, f"no answer from the API server at {self.server}: {problem}")

    async def request(
        self,
        method: str,
        path: str,
        query: Query | None = None,
        body: object = None,
        *,
        headers: Mapping[str, str] | None = None,
        timeout: float = 60,
    ) -> bytes:
        """Asks again after a 429 for as long as `timeout`, which covers everything, allows."""
        loop = asyncio.get_running_loop()
        deadline, limit = loop.time() + timeout, aiohttp.ClientTimeout(connect=10)
        while True:
            try:
                async with (
                    asyncio.timeout_at(deadline),
                    self.open(method, path, query, body, headers=headers, timeout=limit) as answer,
                ):
                    return await answer.read()
            except TimeoutError:
                raise self._no_answer("timed out") from None
            except ApiError as error:
                # An eviction's 429 is a budget's refusal, and a later try needs a fresh decision.
                throttled = error.status == 429 and not (body and path.endswith("/eviction"))
                pause = max(error.retry_after, 1) * random.uniform(1, 1.2)
                if not throttled or loop.time() + pause + _TIME_TO_ANSWER > deadline:
                    raise
            await asyncio.sleep(pause)

    async def get(self, path: str, query: Query | None = None, *, timeout: float = 60) -> Any:
        return decode(await self.request("GET", path, query, timeout=timeout), _ANY)

    async def patch(
        self, path: str, patch: object, kind: str = MERGE_PATCH, *, timeout: float = 60
    ) -> bytes:
        headers = {"Content-Type": kind}
        return await self.request("PATCH", path, None, patch, headers=headers, timeout=timeout)
