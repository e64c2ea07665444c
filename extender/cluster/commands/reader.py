"""Reading for a command whose user may be allowed to see only part of the cluster."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from extender.cluster.client import ApiError, Client
from extender.cluster.decoding import Unreadable
from extender.cluster.kinds import Kind, Shape
from extender.cluster.listing import get_one, get_page, list_all
from extender.cluster.rights import Right

Read = TypeVar("Read")


def read_each(read: Callable[[Shape], Read], shapes: Iterable[Shape]) -> list[Read]:
    """As in the service, an odd object is reported and left out."""
    records = []
    for shape in shapes:
        try:
            records.append(read(shape))
        except Exception as error:
            Unreadable(shape.metadata, error).report(type(shape).__name__)
    return records


class Reader:
    """What may not be read is taken as absent, and the right that was lacking is noted."""

    def __init__(self, client: Client) -> None:
        self.client = client
        self.refused: set[Right] = set()

    @contextmanager
    def trying(self, right: Right) -> Iterator[None]:
        try:
            yield
        except ApiError as error:
            if error.status != 403:
                raise
            self.refused.add(right)

    async def all(self, kind: Kind[Shape], namespace: str = "") -> list[Shape]:
        with self.trying(Right("list", kind, namespace)):
            return await list_all(self.client, kind, namespace)
        return []

    async def matching(
        self, kind: Kind[Shape], namespace: str = "", *, fields: str = "", labels: str = ""
    ) -> list[Shape]:
        """From the API server's cache, which has indexes. A paged list would scan etcd."""
        query = {"fieldSelector": fields, "labelSelector": labels, "resourceVersion": "0"}
        with self.trying(Right("list", kind, namespace)):
            page = await get_page(self.client, kind, query, namespace)
            for unreadable in page.unreadable:
                unreadable.report(kind.name)
            return page.items
        return []

    async def one(self, kind: Kind[Shape], namespace: str, name: str) -> Shape | None:
        try:
            with self.trying(Right("get", kind, namespace)):
                return await get_one(self.client, kind, namespace, name)
        except ApiError as error:
            if error.status != 404:
                raise
        return None

    def saw(self, kind: Kind[Shape], namespace: str = "") -> bool:
        return not any(r.kind.name == kind.name and r.namespace == namespace for r in self.refused)

    @property
    def lacking(self) -> str:
        return ", ".join(sorted(set(map(str, self.refused))))

    @property
    def notes(self) -> list[str]:
        scope = "" if any(right.namespace for right in self.refused) else "cluster-wide "
        note = f"Partial, for lack of these {scope}RBAC rights: {self.lacking}."
        return [note] if self.refused else []
