"""Credentials from a kubeconfig's `auth-provider: oidc`. No message here quotes a token."""

import base64
import time
from typing import Any
from urllib.parse import quote_plus

import aiohttp
import orjson

from extender.cluster.access.exec_plugin import Login
from extender.cluster.access.kubeconfig import Target, save_auth_provider
from extender.cluster.access.proxies import NETWORK_ERRORS, open_session
from extender.cluster.access.tls import Tls, read_field
from extender.cluster.errors import ClusterError

_MARGIN = 10


async def oidc_login(target: Target, config: dict[str, str]) -> Login:
    if _expiry(config.get("id-token", "")) <= time.time():
        for name in ("refresh-token", "idp-issuer-url", "client-id"):
            if not config.get(name):
                raise ClusterError(f"the OIDC login has expired and has no `{name}`; sign in again")
        renewed = await _refresh(config)
        config.update(renewed)
        # The issuer may have retired the old refresh token, which would sign kubectl out.
        save_auth_provider(target, renewed)
    return Login(config["id-token"], expires=_expiry(config["id-token"]))


def _expiry(token: str) -> float:
    try:
        _, claims, _ = token.split(".")
        return float(orjson.loads(base64.urlsafe_b64decode(claims + "=="))["exp"]) - _MARGIN
    except (ValueError, KeyError, TypeError):
        return 0.0


async def _refresh(config: dict[str, str]) -> dict[str, str]:
    try:
        answer = await _ask_issuer(config)
        refresh_token = answer.get("refresh_token") or config["refresh-token"]
        return {"id-token": str(answer["id_token"]), "refresh-token": str(refresh_token)}
    except aiohttp.ClientResponseError as error:
        problem = f"it answered {error.status}"
    except NETWORK_ERRORS as error:
        problem = str(error) or "timed out"
    except (ValueError, KeyError, TypeError, AttributeError):
        problem = "it gave no id_token"
    issuer = config["idp-issuer-url"]
    raise ClusterError(f"cannot renew the OIDC login at {issuer}: {problem}; sign in again")


async def _ask_issuer(config: dict[str, str]) -> Any:
    issuer, name = config["idp-issuer-url"].rstrip("/"), "idp-certificate-authority"
    tls = Tls(read_field(name, config.get(name, ""), config.get(f"{name}-data", ""))).context()
    client, secret = config["client-id"], config.get("client-secret", "")
    grant = {"grant_type": "refresh_token", "refresh_token": config["refresh-token"]}
    async with open_session(issuer) as session:

        async def ask(method: str, url: str, **options: Any) -> Any:
            limit = aiohttp.ClientTimeout(total=30)
            async with session.request(method, url, ssl=tls, timeout=limit, **options) as response:
                response.raise_for_status()
                return orjson.loads(await response.read())

        url = (await ask("GET", f"{issuer}/.well-known/openid-configuration"))["token_endpoint"]
        # Issuers differ in where they want the client named, and kubectl tries both.
        basic = aiohttp.encode_basic_auth(quote_plus(client), quote_plus(secret))
        try:
            return await ask("POST", url, data=grant, headers={"Authorization": basic})
        except aiohttp.ClientResponseError:
            named = {"client_id": client} | ({"client_secret": secret} if secret else {})
            return await ask("POST", url, data=grant | named)
