import json
import math

import pytest

from extender.model.nodelists import MAX_ENTRIES, read_node_lists


@pytest.mark.parametrize(
    "value",
    [
        "a,b.example",
        " A ;\r\n\tB.Example, ",
        "a\u00a0b.example",
        '["a", "b.example"]',
        "[a, 'b.example']",
        "\u201ca\u201d, \u201cb.example\u201d",
        "node/a\nnode/b.example\n",
        '["a", {"Node": "B.example", "reason": null}]',
    ],
)
def test_the_ways_that_people_write_a_list(value):
    lists = read_node_lists(value, "")
    assert (set(lists.forbid), lists.problems) == ({"a", "b.example"}, ())


def test_reason_and_deadline_and_the_later_of_two():
    entries = [
        {"node": "a", "reason": "disk", "until": "2030-01-01T01:00:00+01:00"},
        {"node": "a", "until": "2029-01-01T00:00:00Z"},
        {"node": "b"},
    ]
    avoid = read_node_lists("", json.dumps(entries)).avoid
    assert (avoid["a"].reason, avoid["a"].until, avoid["b"].until) == ("disk", 1893456000, math.inf)


@pytest.mark.parametrize(
    ("value", "readable", "cause"),
    [
        ("a, gpu-*", {"a"}, "'gpu-*' is not a node name"),
        ('[{"node": "a"', set(), "not valid JSON"),
        ('["a", {"node": "b", "until": "tomorrow"}]', {"a"}, "'until'"),
        ('[{"node": "b", "until": "2030-01-01T00:00:00"}]', set(), "timezone"),
        ('[{"node": "b", "until": 3600}]', set(), "'until'"),
        ('[{"node": "b", "untill": "2030-01-01T00:00:00Z"}]', set(), "'untill'"),
        ('[{"name": "b"}]', set(), "'node'"),
        ('[7, {"node": "a"}]', {"a"}, "each entry must be"),
        ("[" * 100_000 + "{", set(), "not valid JSON"),
        ("n " * (MAX_ENTRIES + 1), set(), "the limit is 5000"),
        ("x" * 256_000, set(), "is not a node name"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_problem_is_named_briefly_and_the_rest_still_counts(value, readable, cause):
    lists = read_node_lists(value, "")
    [problem] = lists.problems
    assert set(lists.forbid) == readable
    assert problem.startswith("tabu-extender/forbid-nodes: ") and cause in problem
    assert len(problem) < 200
