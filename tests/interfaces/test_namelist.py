"""Searching and cutting the raw list gives what decoding it would."""

import json
import random

import pytest
from msgspec import Raw

from extender.api.namelist import NameList

# Some are parts of others.
NAMES = ["a", "aa", "a.a", "b", "ab", *(f"n{number}" for number in range(20))]


@pytest.mark.parametrize("seed", range(5))
def test_against_plain_decoding(seed):
    chance = random.Random(seed)
    for _ in range(1000):
        offered = chance.choices([*NAMES, 'x","a', "\u00e9"], k=chance.randint(0, 8))
        asked = set(chance.sample(NAMES, chance.choice([0, 1, 3, 12, 20])))
        style = chance.choice([{"separators": ",:"}, {}, {"indent": "\t"}, {"ensure_ascii": False}])
        offer = NameList(Raw(json.dumps(offered, **style).encode()), lambda names=offered: names)
        assert offer.among(asked) == asked & set(offered)
        assert json.loads(bytes(offer.without(asked))) == [n for n in offered if n not in asked]
        if asked:
            assert offer.is_covered_by(asked) == (set(offered) <= asked)
