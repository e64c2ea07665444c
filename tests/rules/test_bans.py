"""What is learned from a pod's end, and the bans, trials and pacing that follow."""

import pytest

from extender.model.names import AVOID_NODES, FORBID_NODES
from tests.rules.world import World

GPU = {"example.com/gpu": "1"}


def test_bans_double_to_two_minutes_and_then_the_node_is_avoided_for_an_hour():
    world = World("a", "b")
    for ban in (10, 20, 40, 80, 120, 120):
        world.reject("a")
        world.advance(ban - 0.5)
        assert world.ask() == {"a": "ban"}
        world.advance(0.5)
        assert world.ask() == {}
    world.advance(3599)
    assert world.scores(world.pod()) == {"a": 0, "b": 10}
    world.advance(1)
    assert (world.scores(world.pod()), world.reasons()[-1]) == ({}, "TabuEnded")


def test_a_burst_is_one_repeat_and_an_admission_within_it_lifts_nothing():
    world = World("a")
    for _ in range(5):
        world.reject("a")
        world.run("a")
        world.advance(1)
    assert world.ask() == {"a": "ban"}
    world.advance(5)
    assert world.ask() == {}


def test_a_ban_is_for_one_workload_at_one_revision():
    world = World("a")
    revision = lambda hash: {"kind": "StatefulSet", "labels": {"controller-revision-hash": hash}}  # noqa: E731
    world.reject("a", "db", **revision("1"))
    assert world.ask("db", **revision("1")) == {"a": "ban"}
    assert world.ask("db", **revision("2")) == world.ask("web") == {}


KUBELET = [{"type": "DisruptionTarget", "status": "True", "reason": "TerminationByKubelet"}]


@pytest.mark.parametrize(
    "end",
    [
        lambda world, pod: world.fail(pod, "Error", "exit code 1"),
        lambda world, pod: world.fail(pod, "Evicted", "emptyDir usage exceeds the limit"),
        lambda world, pod: world.fail(pod, "Terminated", "node shutdown", KUBELET),
        lambda world, pod: world.fail(pod, "Preempting", "for a critical pod", KUBELET),
        lambda world, pod: world.fail(pod, "UnexpectedAdmissionError"),
        lambda world, pod: world.terminate(pod),
        lambda world, pod: world.terminate(pod, "PreemptionByScheduler"),
        lambda world, pod: world.evict(world.terminate(pod)),
    ],
    ids=[
        "crash",
        "storage",
        "shutdown",
        "critical",
        "kubelet-restart",
        "scale-down",
        "preemption",
        "already-going",
    ],
)
def test_other_ends_teach_nothing(end):
    world = World("a", "b")
    world.delete(end(world, world.run("a")))
    assert (world.ask(), world.scores(world.pod())) == ({}, {})


def test_a_failure_seen_only_in_a_relist_counts_if_the_pod_was_known():
    world = World("a")
    world.fail(world.manifest(nodeName="a"), "OutOfcpu")
    assert world.ask() == {}
    pod = world.pod()
    pod["spec"]["nodeName"] = "a"
    world.fail(pod, "OutOfcpu")
    assert world.ask() == {"a": "ban"}


def test_a_rejection_counts_until_the_pod_has_started():
    world = World("a")
    pod = world.show(world.bind(world.pod(), "a"), startTime=world.stamp())
    world.fail(pod, "VolumeAttachmentLimitExceeded")
    assert world.ask() == {"a": "ban"}


def test_nothing_applies_to_daemon_pods():
    world = World("a")
    world.fail(world.bind(world.daemon("a"), "a"), "OutOfcpu")
    pod = world.daemon("a", annotations={FORBID_NODES: "a", AVOID_NODES: "a"})
    assert (world.filter(pod), world.scores(pod)) == ({}, {"a": 10})


def on_trial():
    world = World("a", "b")
    world.reject("a")
    world.advance(10)
    first, second = world.pod(), world.pod()
    assert (world.filter(first, "a"), world.filter(second, "a")) == ({}, {"a": "trial"})
    assert not world.wakes()
    return world, first, second


@pytest.mark.parametrize(
    "end",
    [
        lambda world, pod: world.start(world.bind(pod, "a")),
        lambda world, pod: world.bind(pod, "b"),
        lambda world, pod: world.delete(pod),
        lambda world, pod: world.advance(10),
    ],
    ids=["admitted", "bound-elsewhere", "deleted", "timed-out"],
)
def test_the_end_of_a_trial_wakes_the_next_pod(end):
    world, first, second = on_trial()
    end(world, first)
    assert world.wakes()
    assert world.filter(second, "a") == {}


def test_a_trial_lasts_through_binding_and_admission_resets_the_repeats():
    world, first, second = on_trial()
    world.bind(first, "a")
    assert world.filter(second, "a") == {"a": "trial"}
    world.start(first)
    assert world.filter(second, "a") == world.filter(world.pod(), "a") == {}
    world.reject("a")
    world.advance(10)
    assert world.ask() == {}


def test_a_refusal_of_a_pod_ahead_of_the_watch_is_woken_once_the_watch_shows_it():
    world = World("a")
    world.reject("a")
    early = world.manifest()
    assert world.filter(early) == {"a": "ban"}
    world.advance(11)
    assert not world.wakes()
    world.show(early)
    assert world.wakes()


def test_a_stale_view_still_honours_bans_and_annotations():
    world = World("a", "b")
    world.reject("a")
    world.engine.set_fresh(False)
    assert world.ask(annotations={FORBID_NODES: "b"}) == {"a": "ban", "b": "forbid-nodes"}


def test_no_preemption_while_waiting_out_a_first_ban_but_not_a_second():
    world = World("a", "full")
    victim = world.run("full", "batch")
    for expected in ([], ["full"]):
        world.reject("a")
        pod = world.pod(priority=10)
        world.filter(pod, "a")
        assert world.preempt(pod, full=[victim]) == expected
        world.advance(10)


def poisoned(world, owner="bad"):
    for node in list(world.engine.state.nodes)[:10]:
        world.reject(node, owner)
    return world


def test_a_poison_pod_gets_one_attempt_after_1_2_4_up_to_30_seconds():
    world = poisoned(World(*map(str, range(20))))
    assert "PoisonPod" in world.reasons()
    for pause in (1, 2, 4, 8, 16, 30, 30):
        pod = world.pod("bad")
        world.advance(pause - 0.25)
        assert world.filter(pod, "19") == {"19": "pacing"}
        world.advance(0.25)
        assert world.wakes()
        assert world.filter(pod, "19") == {}
    world.start(world.bind(pod, "19"))
    assert world.filter(world.pod("bad"), "18") == {}


def test_a_workload_that_runs_somewhere_is_not_poison():
    world = World(*map(str, range(20)))
    world.run("19", "bad")
    assert "pacing" not in poisoned(world).ask("bad").values()


def black_hole(world, node="a", **spec):
    for number, cpu in enumerate(("1", "2", "3")):
        world.reject(node, f"ci-{number}", cpu, limits=GPU, **spec)
    return world


def test_a_black_hole_is_closed_to_like_pods_only_and_opens_when_one_is_admitted():
    world = black_hole(World("a"))
    assert world.ask("other", "1", limits=GPU) == {"a": "black-hole"}
    assert world.ask("other", "500m", limits=GPU) == world.ask("other", "4") == {}
    world.advance(10)
    world.reject("a", None, "1", limits=GPU)
    world.advance(19)
    assert world.ask("other", "1", limits=GPU) == {"a": "black-hole"}
    world.advance(1)
    world.run("a", None, "1", limits=GPU)
    assert world.engine.black_holes.nodes() == set()


def test_what_makes_no_black_hole():
    assert not black_hole(World("a"), reason="OutOfexample.com/gpu").engine.black_holes.nodes()
    world = World("a")
    for _ in range(5):
        world.reject("a", "same", limits=GPU)
    for _ in range(5):
        world.advance(151)
        world.reject("a", None, limits={"example.com/fpga": "1"})
    assert not world.engine.black_holes.nodes()


@pytest.mark.parametrize(("nodes", "closed"), [(5, 1), (30, 3)])
def test_at_most_a_tenth_of_the_nodes_are_black_holes(nodes, closed):
    world = World(*map(str, range(nodes)))
    for node in "01234":
        black_hole(world, node)
    assert len(world.engine.black_holes.nodes()) == closed


def test_poison_pods_count_against_no_node():
    world = World(*map(str, range(20)))
    for owner in ("x", "y", "z"):
        world.reject("0", owner)
    assert world.engine.black_holes.nodes() == {"0"}
    assert not poisoned(world, "x").engine.black_holes.nodes()
