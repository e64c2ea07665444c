"""Requests to the API server, as bytes. The client library supplies credentials and transport."""

import os
import re
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import aiohttp
import msgspec
import orjson
from kubernetes.aio import config as kubeconfigs
from kubernetes.aio.client.api_client import ApiClient
from kubernetes.aio.client.configuration import Configuration

from extender.model import wire
from extender.model.names import APP

Query = Mapping[str, str | int]

MERGE_PATCH = "application/merge-patch+json"
JSON_PATCH = "application/json-patch+json"


class ClusterError(Exception):
    """Something about the cluster that the user must mend. The message is one line."""


class ApiError(ClusterError):
    def __init__(self, status: int, message: str, causes: tuple[str, ...] = ()) -> None:
        super().__init__(message)
        self.status = status
        """0 if no answer came."""
        self.causes = causes


class _Cause(wire.Fields, frozen=True):
    reason: str = ""


class _Details(wire.Fields, frozen=True):
    causes: tuple[_Cause, ...] = ()


class _Status(wire.Fields, frozen=True):
    code: int = 0
    message: str = ""
    details: _Details = _Details()


def read_status(body: bytes | msgspec.Raw, code: int = 0) -> ApiError:
    try:
        status = msgspec.json.decode(body, type=_Status)
    except msgspec.DecodeError:
        status = _Status()
    code = code or status.code
    message = status.message or f"HTTP status {code}"
    if code == 401:
        message = "the API server does not accept these credentials (401 Unauthorized)"
    return ApiError(code, message, tuple(cause.reason for cause in status.details.causes))


class Client:
    def __init__(self, kubeconfig: Path | None = None, context: str | None = None) -> None:
        self._kubeconfig = kubeconfig
        self._context = context
        self._configuration = Configuration()
        self.namespace = "default"
        """That of the kubeconfig's context."""

    async def __aenter__(self) -> "Client":
        await self._load_credentials()
        try:
            self._api = ApiClient(self._configuration)
        except OSError as error:
            raise ClusterError(f"cannot use the kubeconfig's certificates: {error}") from None
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._api.close()

    async def _load_credentials(self) -> None:
        """In kubectl's order: the flag, $KUBECONFIG, ~/.kube/config, the pod's service account."""
        paths = str(self._kubeconfig or os.environ.get("KUBECONFIG") or "~/.kube/config")
        exists = _any_exists(paths)
        in_pod = "KUBERNETES_SERVICE_HOST" in os.environ and not (self._kubeconfig or exists)
        if not (exists or in_pod):
            raise ClusterError(f"no kubeconfig at {paths}; name one with --kubeconfig")
        try:
            if in_pod:
                kubeconfigs.load_incluster_config(self._configuration)
            else:
                loader = await kubeconfigs.load_kube_config(
                    paths, self._context, self._configuration, persist_config=False
                )
                self.namespace = loader.current_context["context"].get("namespace") or "default"
        except Exception as error:  # The loader raises whatever a malformed file trips over.
            source = "the service account" if in_pod else f"kubeconfig {paths}"
            raise ClusterError(f"cannot use {source}: {_load_problem(error)}") from None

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
        host = self._configuration.host
        url = f"{host}{path}?{urlencode(query)}" if query else f"{host}{path}"
        try:
            response = await self._send(method, url, body, headers, timeout)
            if response.status == 401:  # The token may have been rotated.
                response.close()
                await self._load_credentials()
                response = await self._send(method, url, body, headers, timeout)
            async with response:
                if response.status >= 300:
                    error = read_status(await response.read(), response.status)
                    scope = re.search("/namespaces/([^/]+)/", path)
                    if error.status == 404 and scope:
                        error = ApiError(404, f"{error} in namespace {scope[1]}")
                    raise error
                if response.content_type != "application/json":  # A sign-in page, say.
                    raise ApiError(0, f"{host} does not answer as an API server does")
                yield response
        except (aiohttp.ClientError, OSError) as failure:
            problem = str(failure) or "timed out"
            raise ApiError(0, f"no answer from the API server at {host}: {problem}") from None

    async def _send(
        self,
        method: str,
        url: str,
        body: object,
        extra: Mapping[str, str] | None,
        timeout: aiohttp.ClientTimeout,
    ) -> aiohttp.ClientResponse:
        # No gzip: inflating a list would hold up the event loop that answers the scheduler.
        headers = {"User-Agent": APP, "Accept": "application/json", "Accept-Encoding": "identity"}
        for auth in (await self._configuration.auth_settings()).values():
            headers[auth["key"]] = auth["value"].strip()
        answer = await self._api.call_api(
            method, url, headers | dict(extra or {}), body, _request_timeout=timeout
        )
        response: aiohttp.ClientResponse = answer.response
        return response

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
        limit = aiohttp.ClientTimeout(total=timeout, connect=10)
        async with self.open(method, path, query, body, headers=headers, timeout=limit) as response:
            return await response.read()

    async def get(self, path: str, query: Query | None = None, *, timeout: float = 60) -> Any:
        return orjson.loads(await self.request("GET", path, query, timeout=timeout))

    async def patch(
        self, path: str, patch: object, kind: str = MERGE_PATCH, *, timeout: float = 60
    ) -> bytes:
        headers = {"Content-Type": kind}
        return await self.request("PATCH", path, None, patch, headers=headers, timeout=timeout)


def _any_exists(paths: str) -> bool:
    return any(Path(path).expanduser().is_file() for path in paths.split(os.pathsep) if path)


def _load_problem(error: Exception) -> str:
    if isinstance(error, kubeconfigs.ConfigException | OSError):
        return str(error)
    # A YAML error would quote the line, which may hold a token.
    mark = getattr(error, "problem_mark", None)
    return f"not valid YAML at line {mark.line + 1}" if mark else "it is not a kubeconfig"
