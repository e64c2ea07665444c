"""What each request presents to the API server, kept current as tokens and certificates rotate."""

import asyncio
import base64
import contextlib
import ssl
import time
from collections.abc import Sequence
from typing import NamedTuple
from urllib.parse import quote

from extender.cluster.access.exec_plugin import Login, run_plugin
from extender.cluster.access.kubeconfig import Target, User, read_target
from extender.cluster.access.oidc import oidc_login
from extender.cluster.access.tls import Tls, read_field
from extender.cluster.errors import ClusterError

REREAD_AFTER = 60


class Credential(NamedTuple):
    headers: list[tuple[str, str]]
    tls: ssl.SSLContext


class Credentials:
    def __init__(self, target: Target, as_user: str | None, as_groups: Sequence[str]) -> None:
        self._target = target
        self._impersonation = _impersonation(target.user, as_user, as_groups)
        self._login: Login | None = None
        """What a plugin or an issuer gave, which serves until it expires or is rejected."""
        self._tls: Tls | None = None
        self._current: Credential | None = None
        self._due = 0.0
        self._renewal: asyncio.Task[Credential] | None = None

    async def get(self) -> Credential:
        if self._current and time.time() < self._due:
            return self._current
        # Requests share one sign-in, and the timeout of one does not cut it short.
        if not self._renewal or self._renewal.done():
            self._renewal = asyncio.create_task(self._renew())
        return await asyncio.shield(self._renewal)

    def reject(self, credential: Credential) -> None:
        if credential is self._current:
            self._login, self._due = None, 0.0

    def close(self) -> None:
        if self._renewal:
            self._renewal.cancel()

    async def _renew(self) -> Credential:
        if self._current:
            await asyncio.to_thread(self._reread_kubeconfig)
        try:
            self._current = await self._read()
        except ClusterError:
            # Files that are caught halfway through a rotation take nothing away from us.
            if not self._current or _signs_in(self._target.user):
                raise
        now = time.time()
        self._due = min(now + REREAD_AFTER, self._login.expires if self._login else float("inf"))
        return self._current

    def _reread_kubeconfig(self) -> None:
        """It may hold new credentials. A process never moves to another context or server."""
        old = self._target
        with contextlib.suppress(ClusterError):
            new = read_target([file for file in old.files if not file.is_fifo()], old.context)
            if new and new.cluster.server == old.cluster.server:
                self._target = new

    async def _read(self) -> Credential:
        cluster, user = self._target.cluster, self._target.user
        if not cluster.server.lower().startswith("https:"):
            # kubectl never sends credentials in the clear.
            return self._current or Credential(self._impersonation, Tls().context())
        authority = read_field(
            "certificate-authority",
            cluster.certificate_authority,
            cluster.certificate_authority_data,
        )
        login = await self._sign_in(authority) if _signs_in(user) else Login(_token(user))
        certificate = read_field(
            "client-certificate", user.client_certificate, user.client_certificate_data
        )
        key = read_field("client-key", user.client_key, user.client_key_data)
        tls = Tls(
            authority,
            cluster.insecure_skip_tls_verify,
            certificate or login.certificate,
            key if certificate else login.key,
        )
        # Connections are pooled by context, so a new one is made only for new certificates.
        context = self._current.tls if self._current and tls == self._tls else tls.context()
        headers = _authorization(user, login.token) + self._impersonation
        self._tls = tls
        return Credential(headers, context)

    async def _sign_in(self, authority: bytes) -> Login:
        if not self._login or self._login.expires <= time.time():
            user = self._target.user
            if user.exec:
                self._login = await run_plugin(user.exec, self._target.cluster, authority)
            else:
                config = user.auth_provider and user.auth_provider.config
                self._login = await oidc_login(self._target, config or {})
        return self._login


def _signs_in(user: User) -> bool:
    """As with kubectl, what is written in the kubeconfig comes first."""
    if user.token or user.token_file or user.username:
        return False
    has_certificate = user.client_certificate or user.client_certificate_data
    return bool(user.auth_provider or (user.exec and not has_certificate))


def _token(user: User) -> str:
    if not user.token_file:
        return user.token
    try:
        if token := read_field("tokenFile", user.token_file).decode(errors="replace").strip():
            return token
        raise ClusterError(f"`tokenFile` {user.token_file} is empty")
    except ClusterError:
        if user.token:
            return user.token
        raise


def _authorization(user: User, token: str) -> list[tuple[str, str]]:
    if token := token.strip():
        return [_header("Authorization", f"Bearer {token}")]
    if user.username:
        pair = base64.b64encode(f"{user.username}:{user.password}".encode()).decode()
        return [("Authorization", f"Basic {pair}")]
    return []


def _impersonation(user: User, name: str | None, groups: Sequence[str]) -> list[tuple[str, str]]:
    name = name or user.as_user
    values = {"Uid": [user.as_uid] if user.as_uid else [], "Group": groups or user.as_groups}
    values |= {f"Extra-{quote(key, safe='')}": extra for key, extra in user.as_user_extra.items()}
    if not name and any(values.values()):
        raise ClusterError("`as-groups`, `as-uid` and `as-user-extra` need a user in `as`")
    values["User"] = [name] if name else []
    return [_header(f"Impersonate-{key}", value) for key in values for value in values[key]]


def _header(name: str, value: str) -> tuple[str, str]:
    if not value.isprintable():
        raise ClusterError(f"the value for the {name} header holds a control character")
    return name, value
