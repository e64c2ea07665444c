"""Long walks that share the event loop with the verbs."""

import asyncio
import time
from collections.abc import AsyncIterator, Iterable
from typing import TypeVar

Item = TypeVar("Item")

_SLICE = 0.0005


async def in_slices(items: Iterable[Item]) -> AsyncIterator[Item]:
    """The items, with a rest after each half millisecond of work on them."""
    deadline = time.perf_counter() + _SLICE
    for item in items:
        yield item
        if time.perf_counter() > deadline:
            # A real pause: a request needs several turns of the loop, and should have them all.
            await asyncio.sleep(0.002)
            deadline = time.perf_counter() + _SLICE
