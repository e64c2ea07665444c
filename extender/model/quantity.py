"""Kubernetes quantities, read as apimachinery's ParseQuantity reads them."""

import math
import re
from fractions import Fraction
from functools import lru_cache

from extender.model.wire import Quantity

_SYNTAX = re.compile(
    r"([+-]?(?:\d+(?:\.\d*)?|\.\d+))(?:[eE]([+-]?\d+)|([KMGTPE]i|[numkMGTPE]?))", re.ASCII
)
_BINARY = {f"{letter}i": 1024**power for power, letter in enumerate("KMGTPE", 1)}
_DECIMAL = {"n": -9, "u": -6, "m": -3, "": 0, "k": 3, "M": 6, "G": 9, "T": 12, "P": 15, "E": 18}
_LARGEST = (2**63 - 1) * 1000


@lru_cache(maxsize=1024)
def millis(quantity: Quantity) -> int:
    """Thousandths of a unit, rounded up as the API server's defaulting does."""
    text = str(quantity).strip()
    if (match := _SYNTAX.fullmatch(text)) is None:
        raise ValueError(f"{text[:64]!r} is not a Kubernetes quantity")
    if len(text) > 1024:
        return _LARGEST  # The API server stores such numbers, so they must not stop the watch.
    number, exponent, suffix = match.groups()
    if suffix in _BINARY:
        scale = Fraction(_BINARY[suffix])
    else:
        # Clamped, so that `1e999999999` costs nothing to compute.
        power = _DECIMAL[suffix] if exponent is None else max(-2000, min(int(exponent), 2000))
        scale = Fraction(10) ** power
    return min(math.ceil(Fraction(number) * scale * 1000), _LARGEST)


def amount(resource: str, thousandths: int) -> int:
    """The scheduler's unit: millicores for cpu, whole units for the rest."""
    return thousandths if resource == "cpu" else -(-thousandths // 1000)


def spell(resource: str, count: int) -> str:
    """The quantity for an amount in the scheduler's unit."""
    if resource == "cpu":
        return f"{count}m"
    for suffix in ("Gi", "Mi", "Ki"):
        if count and count % _BINARY[suffix] == 0:
            return f"{count // _BINARY[suffix]}{suffix}"
    return str(count)
