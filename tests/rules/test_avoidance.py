"""Where the replacement of an evicted pod is steered."""

from extender.model.names import AVOID_NODES
from tests.rules.test_bans import KUBELET
from tests.rules.world import World


def test_node_pressure_is_avoided_for_ten_minutes():
    world = World("a", "b")
    world.fail(world.run("a"), "Evicted", "The node was low on memory", KUBELET)
    world.run("b")
    world.advance(599)
    assert (world.ask(), world.scores(world.pod())) == ({}, {"a": 0, "b": 10})
    world.advance(1)
    assert world.scores(world.pod()) == {}


def test_an_api_eviction_is_avoided_until_the_replacement_binds_or_ten_minutes():
    for end in (lambda world: world.run("b"), lambda world: world.advance(600)):
        world = World("a", "b")
        world.evict(world.run("a"))
        assert world.scores(world.pod()) == {"a": 0, "b": 10}
        end(world)
        assert world.scores(world.pod()) == {}


def test_only_nodes_with_no_more_replicas_score_above_the_avoided_one():
    world = World("a", "crowded", "empty")
    world.run("crowded")
    world.evict(world.run("a"))
    assert world.scores(world.pod()) == {"a": 0, "crowded": 0, "empty": 10}


def test_a_sibling_in_flight_may_have_taken_the_empty_node():
    world = World("a", "b", "empty")
    for pod in (world.run("a"), world.run("b")):
        world.evict(pod)
    first, second = world.pod(), world.pod()
    world.filter(first), world.filter(second)
    assert set(world.scores(second).values()) == {0}
    world.bind(first, "a")
    assert world.scores(second) == {"a": 0, "b": 0, "empty": 10}


def test_an_annotated_node_stays_behind_one_that_evicted():
    world = World("a", "annotated")
    world.evict(world.run("a"))
    assert world.scores(world.pod(annotations={AVOID_NODES: "annotated"})) == {
        "a": 8,
        "annotated": 0,
    }
