"""Replicas repeat each other's labels, sizes and selectors, so each is built once and shared."""

from collections.abc import Callable
from typing import TypeVar, TypeVarTuple

import msgspec

Args = TypeVarTuple("Args")
Value = TypeVar("Value")

MAX_BYTES = 2 * 2**20


def shared(build: Callable[[*Args], Value]) -> Callable[[*Args], Value]:
    """Memoise `build` on the encoded form of its arguments, which need not be hashable."""
    encode = msgspec.msgpack.Encoder().encode
    built: dict[bytes, Value] = {}
    size = 0

    def lookup(*args: *Args) -> Value:
        nonlocal size
        key = encode(args)
        if (value := built.get(key)) is None:
            if size > MAX_BYTES or len(built) >= 4096:
                built.clear()
                size = 0
            value = built[key] = build(*args)
            size += len(key)
        return value

    return lookup
