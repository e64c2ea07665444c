"""Replicas repeat each other's labels, sizes and selectors, so each is built once and shared."""

from collections import deque
from collections.abc import Callable
from typing import TypeVar, TypeVarTuple
from weakref import WeakValueDictionary

import msgspec

Args = TypeVarTuple("Args")
Value = TypeVar("Value")


class SharedDict(dict[str, Value]):
    """A plain dict cannot be weakly referenced."""

    __slots__ = ("__weakref__",)


def shared(build: Callable[[*Args], Value]) -> Callable[[*Args], Value]:
    """Memoise `build` on the encoded form of its arguments, for as long as the result is in use."""
    encode = msgspec.msgpack.Encoder().encode
    built = WeakValueDictionary[bytes, Value]()
    # No record holds on to what is built for a request, and the next is likely to be its sibling.
    recent = deque[Value](maxlen=32)

    def lookup(*args: *Args) -> Value:
        key = encode(args)
        if (value := built.get(key)) is None:
            value = built[key] = build(*args)
            recent.append(value)
        return value

    return lookup
