"""Paged lists."""

import asyncio
from collections.abc import AsyncIterator
from typing import Any, Generic

import msgspec

from extender.cluster.client import Client, Query
from extender.cluster.kinds import Kind, Shape
from extender.model import wire

PAGE_SIZE = 500


class _ListMetadata(wire.Fields, frozen=True):
    resource_version: str = ""
    next_page: str = msgspec.field(name="continue", default="")
    remaining_item_count: int | None = None


class Page(msgspec.Struct, Generic[Shape], gc=False):
    metadata: _ListMetadata
    items: list[Shape] | None = None


def accept(kind: Kind[Any], as_list: bool) -> dict[str, str]:
    if kind.shape is not wire.Object:
        return {}
    partial = "PartialObjectMetadataList" if as_list else "PartialObjectMetadata"
    return {"Accept": f"application/json;as={partial};g=meta.k8s.io;v=v1"}


async def get_page(
    client: Client, kind: Kind[Shape], query: Query, namespace: str = ""
) -> Page[Shape]:
    body = await client.request("GET", kind.path(namespace), query, headers=accept(kind, True))
    page: Page[Shape] = msgspec.json.decode(body, type=Page[kind.shape])  # type: ignore[name-defined]
    return page


async def pages(
    client: Client, kind: Kind[Shape], namespace: str = "", selector: str = ""
) -> AsyncIterator[Page[Shape]]:
    """A consistent list. The server works on each page while the caller has the one before."""
    query: dict[str, str | int] = {"limit": PAGE_SIZE}
    if selector:
        query["fieldSelector"] = selector
    page = await get_page(client, kind, query, namespace)
    while token := page.metadata.next_page:
        following = asyncio.create_task(
            get_page(client, kind, query | {"continue": token}, namespace)
        )
        try:
            await asyncio.sleep(0)
            yield page
            page = await following
        finally:
            following.cancel()
    yield page


async def list_all(
    client: Client, kind: Kind[Shape], namespace: str = "", selector: str = ""
) -> list[Shape]:
    return [
        item async for page in pages(client, kind, namespace, selector) for item in page.items or ()
    ]


async def get_one(client: Client, kind: Kind[Shape], namespace: str, name: str) -> Shape:
    body = await client.request("GET", kind.path(namespace, name))
    return msgspec.json.decode(body, type=kind.shape)


async def count_at(client: Client, kind: Kind[Any], version: str) -> int | None:
    """How many objects there were at exactly this version, if the server will say."""
    query: Query = {"limit": 1, "resourceVersion": version, "resourceVersionMatch": "Exact"}
    page = await get_page(client, kind, query)
    remaining = page.metadata.remaining_item_count if page.metadata.next_page else 0
    return None if remaining is None else remaining + len(page.items or ())
