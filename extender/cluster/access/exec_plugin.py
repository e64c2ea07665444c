"""Credentials from the command that a kubeconfig's `exec` names."""

import asyncio
import base64
import contextlib
import math
import os
from datetime import datetime
from subprocess import DEVNULL, PIPE
from typing import Any, NamedTuple

import msgspec

from extender.cluster.access.kubeconfig import Cluster, Exec
from extender.cluster.errors import ClusterError

# Long enough for a person to sign in, yet a plugin that hangs does not stop the service for good.
PATIENCE = 600


class Login(NamedTuple):
    token: str = ""
    certificate: bytes = b""
    key: bytes = b""
    expires: float = math.inf


class _Status(msgspec.Struct, rename="camel"):
    token: str | None = None
    client_certificate_data: str | None = None
    client_key_data: str | None = None
    expiration_timestamp: datetime | None = None


class _ExecCredential(msgspec.Struct, rename="camel"):
    api_version: str
    status: _Status


async def run_plugin(plugin: Exec, cluster: Cluster, authority: bytes) -> Login:
    try:
        return _read_login(plugin, await _run(plugin, cluster, authority))
    except TimeoutError:
        problem = f"no answer in {PATIENCE} s"
    except OSError as error:
        problem = f"{error.strerror}. {plugin.install_hint}".rstrip(". ")
    except ValueError as error:
        problem = str(error)
    raise ClusterError(f"cannot get credentials from the exec plugin {plugin.command}: {problem}")


async def _run(plugin: Exec, cluster: Cluster, authority: bytes) -> bytes:
    interactive = plugin.interactive_mode != "Never" and os.isatty(0)
    if plugin.interactive_mode == "Always" and not interactive:
        raise ValueError("its interactiveMode is Always, and standard input is not a terminal")
    spec: dict[str, Any] = {"interactive": interactive}
    if plugin.provide_cluster_info:
        spec["cluster"] = _cluster_info(cluster, authority)
    request = {"kind": "ExecCredential", "apiVersion": plugin.api_version, "spec": spec}
    environment = os.environ | {variable.name: variable.value for variable in plugin.env or ()}
    environment["KUBERNETES_EXEC_INFO"] = msgspec.json.encode(request).decode()
    # Standard error stays ours: that is where a plugin asks the user to sign in.
    process = await asyncio.create_subprocess_exec(
        plugin.command,
        *plugin.args or (),
        env=environment,
        stdin=None if interactive else DEVNULL,
        stdout=PIPE,
    )
    try:
        output, _ = await asyncio.wait_for(process.communicate(), PATIENCE)
    finally:
        with contextlib.suppress(ProcessLookupError):
            process.kill()
    if process.returncode:
        raise ValueError(f"it exited with status {process.returncode}")
    return output


def _cluster_info(cluster: Cluster, authority: bytes) -> dict[str, Any]:
    extensions = {entry.get("name"): entry.get("extension") for entry in cluster.extensions}
    info = {
        "server": cluster.server,
        "tls-server-name": cluster.tls_server_name,
        "insecure-skip-tls-verify": cluster.insecure_skip_tls_verify,
        "certificate-authority-data": base64.b64encode(authority).decode(),
        "proxy-url": cluster.proxy_url,
        "disable-compression": cluster.disable_compression,
    }
    given = {name: value for name, value in info.items() if value}
    return given | {"config": extensions.get("client.authentication.k8s.io/exec")}


def _read_login(plugin: Exec, output: bytes) -> Login:
    syntax = msgspec.json if output.lstrip().startswith(b"{") else msgspec.yaml
    try:
        credential = syntax.decode(output, type=_ExecCredential)
    except ValueError:
        raise ValueError("it did not print an ExecCredential") from None
    if credential.api_version != plugin.api_version:
        raise ValueError(f"it printed {credential.api_version}, not {plugin.api_version}")
    status = credential.status
    certificate, key = status.client_certificate_data or "", status.client_key_data or ""
    if bool(certificate) != bool(key) or not (status.token or certificate):
        raise ValueError("it printed neither a token nor a certificate with its key")
    expires = status.expiration_timestamp.timestamp() if status.expiration_timestamp else math.inf
    return Login(status.token or "", certificate.encode(), key.encode(), expires)
