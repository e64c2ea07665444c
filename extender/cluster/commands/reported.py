"""The Events that the running service has written, read back for the commands."""

from datetime import datetime

from extender.cluster.commands.reader import Reader
from extender.cluster.kinds import Kind
from extender.model import wire
from extender.model.names import APP


class Reported(wire.Object, frozen=True):
    involved_object: wire.OwnerReference = wire.OwnerReference()
    reason: str = ""
    message: str = ""
    last_timestamp: datetime | None = None

    @property
    def at(self) -> float:
        return self.last_timestamp.timestamp() if self.last_timestamp else 0.0


_EVENTS = Kind("v1", "Event", Reported)


async def reported(reader: Reader, namespace: str, fields: str = "") -> list[Reported]:
    """The oldest first. Those about nodes are in the namespace `default`."""
    selector = ",".join(filter(None, (f"source={APP}", fields)))
    return sorted(await reader.matching(_EVENTS, namespace, fields=selector), key=lambda e: e.at)
