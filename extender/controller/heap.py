"""Handing freed memory back to the kernel.

Each read from a watch borrows 256 kB. Small objects that live long settle in the holes, until none
is large enough and glibc's heap grows again. It returns such holes only when asked.
"""

import asyncio
import ctypes

_INTERVAL = 30.0


async def trim_heap() -> None:
    trim = getattr(ctypes.CDLL(None), "malloc_trim", None)  # Only glibc has it.
    while trim:
        await asyncio.sleep(_INTERVAL)
        trim(ctypes.c_size_t(0))
