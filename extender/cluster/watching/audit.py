"""Notices what leaves no trace in a watch: a lost event, or etcd restored from a backup."""

import math
from typing import Any

from extender.cluster.client import ApiError, Client
from extender.cluster.clock import Clock
from extender.cluster.kinds import Kind
from extender.cluster.listing import count_at

FIRST_REST = 300.0
LONGEST_REST = 6 * 3600.0


class Audit:
    """Compares counts. The server's may be the wrong one, so it cannot ask for many lists."""

    def __init__(self, client: Client, kind: Kind[Any], clock: Clock) -> None:
        self._client = client
        self._kind = kind
        self._clock = clock
        self._offset = 0
        """By how much the server's count differs from its own list."""
        self._rest = FIRST_REST
        self._rest_until = -math.inf

    async def calls_for_a_list(self, version: str, known: int, just_listed: bool) -> bool:
        try:
            count = await count_at(self._client, self._kind, version)
        except ApiError as error:
            return is_from_the_future(error)
        if count is not None and just_listed:
            self._offset = count - known
        now = self._clock.monotonic()
        if count in (None, known + self._offset) or now < self._rest_until:
            return False
        if now > self._rest_until + LONGEST_REST:
            self._rest = FIRST_REST
        self._rest_until = now + self._rest
        self._rest = min(self._rest * 2, LONGEST_REST)
        return True


def is_from_the_future(error: Exception) -> bool:
    """Our version is ahead of the server's. A watch from there would just stay silent."""
    text = str(error)
    return "Too large resource version" in text or "future revision" in text
