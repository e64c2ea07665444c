"""The limits between a plan and an eviction."""

import pytest

from tests.rules.world import World, record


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
    daemonset = state.daemonsets["agent"]
    [pod] = (pod for pod in state.pending_daemons[node].values() if pod.workload.uid == "agent")
    decision = rules.decide(rules.diagnosis(world.now), daemonset, pod, world.now)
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


def test_an_eviction_that_turns_out_not_to_have_happened_is_not_waited_for():
    world = full_nodes(1)
    victim = record(world.run("0", "web", "4"))
    world.engine.evictions.record(victim, ["agent"], world.now)
    assert decide(world, "0") == "workload-recovering"
    world.advance(30)
    assert decide(world, "0") == ["web"]


def test_a_refusal_does_not_strand_the_last_pod_of_a_set():
    world = full_nodes(1)
    victim = record(world.run("0", "web", "4"))
    for expected in (["web"], ["web"], "node-limit"):
        world.engine.evictions.record(victim, ["agent"], world.now)
        world.engine.evictions.refused(victim, world.now + 10)
        assert decide(world, "0") == "no-plan"
        world.advance(10)
        assert decide(world, "0") == expected


def test_a_new_process_takes_no_ready_pod_from_a_workload_that_is_not_whole():
    world = full_nodes(1)
    world.engine.set_fresh(False)
    world.start(world.manifest("db", "4", nodeName="0"))
    replacement = world.show(world.manifest("db", "4", nodeName="spare"))
    world.engine.set_fresh(True)
    world.advance(1)
    assert decide(world, "0") == "workload-recovering"
    world.start(replacement)
    world.advance(1)
    assert decide(world, "0") == ["db"]


def test_room_stays_held_while_the_rest_of_a_set_waits_for_its_workload():
    world = full_nodes(1)
    pods = [world.run("0", "web", "250m") for _ in range(16)]
    world.advance(700)
    world.delete(world.evict(pods[0]))
    slow = world.bind(world.pod("web", "250m"), "spare")
    for _ in range(10):
        world.advance(30)
        assert world.ask("backlog") == {"0": "hold"}
    world.start(slow)
    world.advance(1)
    assert decide(world, "0") == ["web"]


@pytest.mark.parametrize(
    ("cpu", "port", "expected"),
    [("1", None, ["large"]), ("3900m", None, ["small"]), ("1", 80, ["small"])],
)
def test_a_daemon_ahead_in_the_queue_is_counted_if_it_would_take_the_room(cpu, port, expected):
    world = full_nodes(1)
    world.run("0", "small", "1"), world.run("0", "large", "3", host_port=80)
    world.daemon("0", "rival", cpu, priority=10, host_port=port)
    assert decide(world, "0") == expected


def test_no_eviction_on_an_unreachable_node_nor_of_another_schedulers_pod():
    world = full_nodes(2)
    world.run("0", "web", "4")
    world.node("0", [{"key": "node.kubernetes.io/unreachable", "effect": "NoExecute"}])
    world.run("1", "batch", "4", schedulerName="other")
    assert decide(world, "0") == decide(world, "1") == "no-plan"
