"""When a node owes a daemon, and whom that keeps out."""

import random

import pytest

from extender.model.names import HOLD_ROOM
from tests.rules.world import World, record

STARTING = [{"key": "starting", "effect": "NoSchedule"}]
HELD = {"a": "hold"}


def joined(proven=True, daemons=None, **spec):
    """Node `a`, of 4 CPUs, has just joined and owes a 500m daemon."""
    world = World(daemons=daemons or {})
    world.daemonset(**spec)
    if proven:
        world.bind(world.daemon("elsewhere", **spec), "elsewhere")
    world.node("a")
    return world


def lasts(world, seconds):
    world.advance(seconds - 1)
    held = world.ask(cpu="4") == HELD
    world.advance(1)
    return held and world.ask(cpu="4") == {}


@pytest.mark.parametrize(("proven", "seconds"), [(True, 120), (False, 10)])
def test_a_joining_node_owes_for_two_minutes_or_ten_seconds(proven, seconds):
    assert lasts(joined(proven), seconds)


def test_creating_a_daemonset_reserves_nothing_but_its_pod_does_for_ten_minutes():
    world = World("a")
    world.daemonset()
    assert world.ask(cpu="4") == {}
    world.daemon("a")
    assert lasts(world, 600)


def test_gaining_a_label_makes_a_node_owe_and_other_changes_do_not():
    world = World("a")
    world.daemonset("everywhere")
    world.daemonset(nodeSelector={"gpu": "yes"})
    world.node("a", labels={"other": "label"})
    assert world.ask(cpu="4") == {}
    world.node("a", labels={"gpu": "yes"})
    assert (world.ask(cpu="3501m"), world.ask(cpu="3500m")) == (HELD, {})


def test_a_terminating_daemons_room_is_credited_to_its_larger_successor():
    world = World("a")
    world.daemonset()
    old = world.start(world.bind(world.daemon("a"), "a"))
    world.daemonset(cpu="700m", generation="2")
    world.terminate(old)
    for step in (lambda: None, lambda: world.delete(old)):
        step()
        assert (world.ask(cpu="3301m"), world.ask(cpu="3300m")) == (HELD, {})
    assert lasts(world, 120)


def test_a_surge_pod_needs_room_beside_the_old_one():
    world = World("a")
    world.daemonset()
    old = world.start(world.bind(world.daemon("a"), "a"))
    new = world.daemon("a")
    assert (world.ask(cpu="3001m"), world.ask(cpu="3")) == (HELD, {})
    world.bind(new, "a")
    world.delete(world.terminate(old))
    assert world.scores(world.pod()) == {}


def test_an_eviction_renews_a_hold_until_a_minute_after_the_victim_has_gone():
    world = World("a", daemons={"evictFor": ["default"]})
    world.daemonset()
    victim = world.run("a", cpu="4")
    world.daemon("a")
    world.advance(700)
    assert world.ask() == {}
    world.evict(victim, grace=300)
    world.advance(299)
    assert world.ask() == HELD
    world.delete(victim)
    assert lasts(world, 60)


def test_a_running_daemon_that_a_restarted_kubelet_rejects_hands_its_room_on():
    for ran, expected in ((True, HELD), (False, {})):
        world = World("a")
        world.daemonset()
        pod = world.bind(world.daemon("a"), "a")
        world.fail(world.start(pod) if ran else pod, "UnexpectedAdmissionError")
        assert world.ask(cpu="4") == expected


def test_the_hold_bridges_the_replacement_of_a_pending_daemon_pod():
    world = World("a")
    world.daemonset()
    world.delete(world.daemon("a"))
    assert lasts(world, 10)


def test_room_promised_to_a_preemptor_is_not_spare():
    world = joined()
    nominee = world.show(world.pod("vip", "3", priority=100), nominatedNodeName="a")
    assert (world.ask(cpu="500m"), world.filter(world.pod(cpu="501m"))) == ({}, HELD)
    world.delete(nominee)
    assert world.wakes()


def test_asking_about_a_pod_whose_flight_has_run_out_leaves_the_others_counted():
    world = joined()
    old = world.pod(cpu="1")
    world.filter(old)
    world.advance(4)
    world.filter(world.pod(cpu="2"))
    world.now += 1
    world.engine.verbs.refused(record(old), world.offer(()), world.now)
    assert world.ask(cpu="2") == {"a": "in-flight"}


def test_only_what_the_daemon_would_lack_is_refused():
    world = joined(host_port=9100)
    assert world.ask(cpu=None, limits={"memory": "16Gi"}) == world.ask(host_port=80) == {}
    assert world.ask(cpu=None, host_port=9100) == HELD
    assert world.scores(world.pod()) == {"a": 9}


@pytest.mark.parametrize(
    ("priority", "floor", "rank"), [(0, 0, 0), (50, 0, 50), (0, 1000, 1000), (2000, 1000, 2000)]
)
def test_a_hold_binds_pods_up_to_the_daemons_rank(priority, floor, rank):
    world = joined(daemons={"minPriority": floor}, priority=priority)
    assert (world.ask(cpu="4", priority=rank), world.ask(cpu="4", priority=rank + 1)) == (HELD, {})


def test_what_admission_added_is_held_too_even_across_a_change_of_template():
    world = World()
    world.daemonset()
    world.daemon("elsewhere", overhead={"cpu": "250m"}, nodeSelector={"pool": "web"})
    world.daemonset(cpu="1", generation="2")
    world.node("a", labels={"pool": "web"})
    world.node("excluded")
    assert (world.ask(cpu="2751m"), world.ask(cpu="2750m")) == (HELD, {})


@pytest.mark.parametrize(
    "spec",
    [
        {"cpu": "3501m"},
        {"host_port": 9100},
        {"nodeSelector": {"added": "by-admission"}},
        {"priority": -1},
        {"preemptionPolicy": "Never"},
        {"schedulingGates": [{"name": "wait"}]},
    ],
    ids=str,
)
def test_no_futile_hold(spec):
    world = World("a")
    world.bind(world.daemon("a", "first", host_port=9100), "a")
    world.daemonset()
    world.daemon("a", **spec)
    assert world.ask(cpu="3500m") == {}


def test_no_hold_when_opted_out_outside_hold_for_stale_or_deleted():
    assert joined(proven=False, marks={HOLD_ROOM: "false"}).ask(cpu="4") == {}
    assert joined(daemons={"holdFor": ["kube-system"]}).ask(cpu="4") == {}
    for end in (lambda e: e.set_fresh(False), lambda e: e.drop_daemonset("agent")):
        world = joined()
        assert world.filter(world.pod(cpu="4")) == HELD
        end(world.engine)
        world.advance(0)
        assert (world.wakes(), world.ask(cpu="4")) == (True, {})


@pytest.mark.parametrize(
    "end",
    [
        lambda world, pod: world.bind(pod, "b"),
        lambda world, pod: world.delete(pod),
        lambda world, pod: world.advance(5),
    ],
    ids=["bound-elsewhere", "deleted", "timed-out"],
)
def test_a_passed_pod_counts_once_never_against_itself_and_not_for_long(end):
    world = joined()
    first, second = world.pod(cpu="2"), world.pod(cpu="2")
    assert world.filter(first) == world.filter(first) == {}
    assert (world.filter(second), world.ask(cpu="1500m")) == ({"a": "in-flight"}, {})
    end(world, first)
    assert (world.wakes(), world.filter(second)) == (True, {})


def test_a_taint_that_the_pod_does_not_tolerate_is_taken_to_be_gone():
    world = World()
    world.daemonset()
    world.node("a", STARTING)
    assert world.ask(cpu="4") == {}
    assert world.filter(world.pod(cpu="4", tolerations=[{"operator": "Exists"}])) == {}
    assert world.filter(world.pod(cpu="4")) == HELD


def awaits_departure(world, pod):
    return world.engine.verbs.awaits_departure(record(pod), world.offer(()), world.now)


def retried(world, **spec):
    condition = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}
    return world.show(world.pod(**spec), conditions=[condition])


@pytest.mark.parametrize("spec", [{"cpu": "3501m"}, {"host_port": 9100}], ids=str)
@pytest.mark.parametrize("news", [World.terminate, World.delete])
def test_a_retry_for_room_that_a_daemon_seems_to_have_waits_for_the_news(spec, news):
    world = World("a")
    world.daemonset(host_port=9100)
    daemon = world.start(world.bind(world.daemon("a", host_port=9100), "a"))
    pod = retried(world, **spec)
    assert awaits_departure(world, pod)
    news(world, daemon)
    assert (awaits_departure(world, pod), world.filter(pod)) == (False, HELD)


def test_no_wait_for_a_first_attempt_a_pod_that_fits_or_a_resource_that_no_daemon_has():
    world = World("a")
    world.daemonset()
    world.start(world.bind(world.daemon("a"), "a"))
    pods = [
        world.pod(cpu="4"),
        retried(world, cpu="3500m"),
        retried(world, limits={"example.com/ignored": "1"}),
        world.daemon("a", cpu="4"),
    ]
    assert not any(awaits_departure(world, pod) for pod in pods)


def test_preempt_keeps_a_node_only_if_the_victims_leave_room_for_both():
    world = World("a", daemons={"minPriority": 100})
    world.daemonset()
    one, two, _ = (world.run("a", cpu=cpu) for cpu in ("1", "1", "2"))
    world.daemon("a")
    pod = world.pod("vip", "1", priority=100)
    assert (world.preempt(pod, a=[one]), world.preempt(pod, a=[one, two])) == ([], ["a"])


@pytest.mark.parametrize(("priority", "kept"), [(100, []), (101, ["a"])])
def test_preempt_spares_a_daemon_that_ranks_as_high(priority, kept):
    world = World("a", daemons={"minPriority": 100})
    world.daemonset()
    daemon = world.bind(world.daemon("a"), "a")
    assert world.preempt(world.pod(priority=priority), a=[daemon]) == kept


@pytest.mark.parametrize("seed", range(60))
def test_however_late_the_watch_every_daemon_fits_and_no_room_is_wasted(seed):
    """A scheduler that knows the truth, against a watch that is a random way behind it."""
    chance = random.Random(seed)
    world = World()
    world.daemonset()
    free = {
        f"n{number}": chance.choice([1000, 2000, 4000]) for number in range(chance.randint(1, 6))
    }
    for name, cpu in free.items():
        world.node(name, STARTING, cpu=f"{cpu}m", at_start=True)
    late = [lambda n=n, c=c: world.node(n, cpu=f"{c}m") for n, c in free.items()]
    waiting = [(cpu := chance.choice([100, 300, 900]), world.pod(cpu=f"{cpu}m")) for _ in range(60)]

    def attempt(cpu, pod):
        fitting = [name for name, room in free.items() if room >= cpu]
        passed = fitting and sorted(set(fitting) - world.filter(pod, *fitting).keys())
        if passed:
            free[node := chance.choice(passed)] -= cpu
            late.append(lambda: world.bind(pod, node))
        return passed

    for lag in (0.7, 0):
        for cpu, pod in list(waiting):
            while late and chance.random() >= lag:
                late.pop(0)()
            if attempt(cpu, pod):
                waiting.remove((cpu, pod))
    assert min(free.values()) >= 500
    assert all(room - 500 < cpu for room in free.values() for cpu, _ in waiting)
