"""The limits between a plan and an eviction."""

from extender.policy.diagnosis import Diagnosis
from tests.rules.world import World


def full_nodes(count, **daemons):
    """Each node has a waiting 500m daemon pod; the test fills them."""
    world = World(*map(str, range(count)), daemons={"evictFor": ["default"]} | daemons)
    world.daemonset()
    for node in world.engine.state.nodes:
        world.daemon(node)
    return world


def decide(world, node):
    """The workloads to evict a pod of now, or the reason to wait."""
    state, rules = world.engine.state, world.engine.evictions
    daemonset, [pod] = state.daemonsets["agent"], state.pending_daemons[node].values()
    diagnosis = Diagnosis(world.engine.settings.daemons, state)
    decision = rules.decide(diagnosis, daemonset, pod, world.now)
    return (
        rules.pause(daemonset, world.now)
        or decision.delay
        or [v.workload.name for v in decision.evict]
    )


def test_a_workload_loses_its_next_pod_only_when_whole_or_else_is_passed_over_after_a_minute():
    for heals in (True, False):
        world = full_nodes(2)
        small = [world.run(node, "small", "1") for node in "01"]
        for node in "01":
            world.run(node, "large", "3")
        world.delete(world.evict(small[0]))
        replacement = world.bind(world.pod("small", "1"), "spare")
        world.advance(59)
        assert decide(world, "1") == "workload-recovering"
        if heals:
            world.start(replacement)
        world.advance(1)
        assert decide(world, "1") == ["small" if heals else "large"]


def test_two_victims_of_one_workload_go_one_at_a_time():
    world = full_nodes(1)
    for _ in range(16):
        world.run("0", "web", "250m")
    assert decide(world, "0") == ["web"]


def test_at_most_so_many_evictions_a_minute_whoever_made_them():
    world = full_nodes(11)
    pods = [world.run(str(number), f"app-{number}", "4") for number in range(11)]
    for number in range(10):
        assert decide(world, str(number)) == [f"app-{number}"]
        world.delete(world.evict(pods[number]))
        world.run("spare", f"app-{number}", "4")
        world.advance(1)
    assert decide(world, "10") == "rate-limit"
    world.advance(50)
    assert decide(world, "10") == ["app-10"]


def test_a_node_gets_three_attempts_an_hour():
    world = full_nodes(1)
    for _ in range(3):
        victim = world.run("0", "web", "4")
        world.advance(61)
        assert decide(world, "0") == ["web"]
        world.delete(world.evict(victim))
    world.run("0", "web", "4")
    world.advance(61)
    assert decide(world, "0") == "node-limit"
    world.advance(3600)
    assert decide(world, "0") == ["web"]


def test_three_replacements_not_yet_bound_stop_the_next_eviction():
    world = full_nodes(4)
    pods = [world.run(str(number), f"app-{number}", "4") for number in range(4)]
    for pod in pods[:3]:
        world.evict(pod)
    assert decide(world, "3") == "replacements-pending"
    world.bind(world.pod("app-0"), "spare")
    assert decide(world, "3") == ["app-3"]


def test_room_that_the_scheduler_has_promised_to_another_is_not_counted():
    world = full_nodes(1)
    world.run("0", "small", "1"), world.run("0", "large", "3")
    world.show(world.pod("vip", "1", priority=10), nominatedNodeName="0")
    assert decide(world, "0") == ["large"]
