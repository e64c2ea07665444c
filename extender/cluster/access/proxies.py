"""The proxy that kubectl would use. Python's own rules for the environment differ from Go's."""

import contextlib
import ipaddress
import os

import aiohttp
from aiohttp_socks import ProxyConnectionError, ProxyConnector, ProxyError, ProxyTimeoutError
from yarl import URL

from extender.cluster.errors import ClusterError

NETWORK_ERRORS = (
    aiohttp.ClientError,
    OSError,
    EOFError,
    ProxyError,
    ProxyConnectionError,
    ProxyTimeoutError,
)


def open_session(
    server: str, proxy_url: str = "", tls_server_name: str = ""
) -> aiohttp.ClientSession:
    """It reads nothing else from the environment: no .netrc, no ALL_PROXY."""
    proxy = proxy_for(URL(server), proxy_url)
    if not proxy or proxy.scheme in ("http", "https"):
        return aiohttp.ClientSession(proxy=proxy)
    if tls_server_name:
        raise ClusterError("cannot honour `tls-server-name` through a socks5 proxy")
    socks = ProxyConnector(
        host=str(proxy.host),
        port=proxy.port or 1080,
        username=proxy.user,
        password=proxy.password,
        rdns=True,
    )
    return aiohttp.ClientSession(connector=socks)


def proxy_for(server: URL, proxy_url: str) -> URL | None:
    source, text = "`proxy-url`", proxy_url
    if not text:
        source = f"{server.scheme}_proxy".upper()
        text = _variable(source)
        if not text or _is_exempt(server):
            return None
    with contextlib.suppress(ValueError):
        proxy = URL(text if "://" in text else f"http://{text}")
        if proxy.host and proxy.scheme in ("http", "https", "socks5", "socks5h"):
            return proxy
    raise ClusterError(f"{source} must be an http, https or socks5 URL")


def _variable(name: str) -> str:
    return os.environ.get(name) or os.environ.get(name.lower(), "")


def _is_exempt(server: URL) -> bool:
    entries = f"localhost,127.0.0.0/8,::1,{_variable('NO_PROXY')}".lower().split(",")
    return any(_covers(entry.strip(), server) for entry in entries if entry.strip())


def _covers(entry: str, server: URL) -> bool:
    host = server.raw_host or ""
    with contextlib.suppress(ValueError):
        return ipaddress.ip_address(host) in ipaddress.ip_network(entry, strict=False)
    name = entry.removesuffix(f":{server.port}").strip("[]")
    if name.startswith((".", "*.")):
        return host.endswith(name.removeprefix("*"))
    return entry == "*" or f".{host}".endswith(f".{name}")
