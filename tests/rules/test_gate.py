"""Who may be evicted, and the limits between a plan and an eviction."""

import pytest
from msgspec.structs import replace

from extender.model.evictions import Delay, read_evictions, write_evictions
from extender.model.memory import moment
from extender.model.names import EVICTABLE, EVICTIONS
from extender.sandbox.statuses import Fault
from tests.rules.world import World, record, uid

CONSENT = {"annotations": {EVICTABLE: "true"}}
AUTOSCALER = "cluster-autoscaler.kubernetes.io/safe-to-evict"


def waiting(count=1, spare="64", **daemons):
    """Nodes 0, 1, ... each have a waiting 500m daemon pod; the test fills them."""
    world = World(*map(str, range(count)), daemons={"evictFor": ["default"]} | daemons)
    world.daemonset()
    world.waiting = {node: world.daemon(node) for node in world.engine.nodes}
    world.node("spare", cpu=spare, at_start=True)
    world.advance(30)
    return world


def plan(world, node="0"):
    return world.engine.gate(world.now).decide(uid(world.waiting[node]))


def decide(world, node="0"):
    """The victims' workloads, or the reason to wait."""
    decision = plan(world, node)
    return decision if isinstance(decision, Delay) else [v.workload.name for v in decision.victims]


def note(world, node, eviction):
    kept = read_evictions(world.engine.nodes[node].evictions)
    world.annotate(node, {EVICTIONS: write_evictions([*kept, eviction])})


def carry_out(world, node="0"):
    decided = plan(world, node)
    note(world, node, decided.record)
    world.delete(world.evict(world.objects["Pod", decided.victims[0].uid]))


def volume(name="scratch", read_only=False, **source):
    mounts = [{"name": name, "readOnly": read_only}]
    container = {"name": "c", "image": "i", "resources": {"requests": {"cpu": "4"}}}
    return {
        "volumes": [{"name": name} | source],
        "containers": [container | {"volumeMounts": mounts}],
    }


@pytest.mark.parametrize(
    ("spec", "moves"),
    [
        ({}, True),
        (volume(configMap={}), True),
        (volume(emptyDir={}), False),
        (volume(emptyDir={"medium": "Memory"}), True),
        (volume("istio-envoy", emptyDir={}), True),
        (volume("linkerd-proxy-init-xtables-lock", emptyDir={}), True),
        (volume(hostPath={"path": "/data"}), False),
        (volume(hostPath={"path": "/data"}, read_only=True), True),
        (volume(hostPath={"path": "/run/agent", "type": "Socket"}), True),
        (volume(emptyDir={}) | CONSENT, True),
        (volume(emptyDir={}) | {"annotations": {AUTOSCALER: "true"}}, True),
        (
            volume(emptyDir={}) | {"annotations": {"descheduler.alpha.kubernetes.io/evict": ""}},
            True,
        ),
        (
            volume(emptyDir={}) | {"annotations": {f"{AUTOSCALER}-local-volumes": "a, scratch"}},
            True,
        ),
        (volume(persistentVolumeClaim={}), False),
        (volume(ephemeral={}), False),
        ({"resourceClaims": [{"name": "gpu"}]}, False),
        ({"priority": 1} | CONSENT, False),
        ({"schedulerName": "other"}, False),
        ({"nodeSelector": {"kubernetes.io/hostname": "0"}}, False),
        ({"annotations": {EVICTABLE: " False"}}, False),
        ({"annotations": {"descheduler.alpha.kubernetes.io/prefer-no-eviction": ""}}, False),
        ({"annotations": {AUTOSCALER: "false"}}, False),
        ({"annotations": {"karpenter.sh/do-not-disrupt": "true", EVICTABLE: "true"}}, False),
    ],
    ids=str,
)
def test_who_may_be_a_victim(spec, moves):
    world = waiting()
    world.service("web", ["0", "spare"], "4", **spec)
    assert decide(world) == (["web"] if moves else "no-plan")


@pytest.mark.parametrize(("owner", "kind"), [(None, ""), ("job", "Job")])
def test_a_pod_that_is_no_replica_stays_even_with_consent(owner, kind):
    world = waiting()
    world.owner("job", "Job")
    world.run("0", owner, "4", kind, **CONSENT)
    assert decide(world) == "no-plan"


def test_a_pod_that_never_started_has_no_data_to_lose():
    world = waiting()
    world.service("web", ["0", "spare"], "4", fate=Fault.NO_SANDBOX, **volume(emptyDir={}))
    assert decide(world) == ["web"]


@pytest.mark.parametrize(("marks", "expected"), [({}, "no-plan"), (CONSENT, ["web"])])
def test_an_only_replica_moves_only_with_consent(marks, expected):
    world = waiting()
    world.service("web", ["0"], "4", **marks)
    assert decide(world) == expected


@pytest.mark.parametrize(
    "mishap",
    [
        lambda world, sibling: world.start(sibling, Fault.NOT_READY),
        lambda world, sibling: world.terminate(sibling),
        lambda world, sibling: world.delete(sibling),
        lambda world, sibling: world.owner("web", replicas=3, ready=2),
        lambda world, sibling: world.owner("web", replicas=2, ready=1),
        lambda world, sibling: (
            world.owner("web", replicas=2, ready=2, parent="shop"),
            world.owner("shop", "Deployment", replicas=3, ready=2),
        ),
    ],
    ids=["unready", "terminating", "not-replaced", "scaled-up", "controller-says", "mid-rollout"],
)
def test_a_ready_pod_stays_unless_all_desired_replicas_are_ready(mishap):
    world = waiting()
    _, sibling = world.service("web", ["0", "spare"], "4", **CONSENT)
    mishap(world, sibling)
    assert decide(world) == decide(world.restarted()) == "workload-recovering"


def test_the_gate_is_shut_by_what_only_the_fresh_reads_show():
    world = waiting()
    _, sibling = world.service("web", ["0", "spare"], "4")
    decided = plan(world)
    note(world, "0", decided.record)

    def again():
        reads = [record(manifest, kind) for (kind, _), manifest in world.objects.items()]
        return world.engine.gate_again(decided, reads, world.now).decide(decided.pod.uid)

    assert again().record == decided.record
    sibling["status"]["conditions"].append({"type": "DisruptionTarget", "status": "True"})
    assert again() == "workload-recovering"


def test_a_victim_whose_replacement_has_somewhere_to_go_is_preferred():
    world = waiting()
    world.service("picky", ["0", "elsewhere"], "1", nodeSelector={"pool": "full"})
    world.service("large", ["0", "elsewhere"], "3")
    assert decide(world) == ["large"]


@pytest.mark.parametrize("heals", [True, False])
def test_a_workload_that_has_just_lost_a_pod_is_waited_for_a_minute(heals):
    world = waiting(2)
    world.service("small", "01", "1"), world.service("large", "01", "3")
    carry_out(world)
    replacement = world.bind(world.pod("small", "1"), "spare")
    world.advance(59)
    assert decide(world, "1") == decide(world.restarted(), "1") == "workload-recovering"
    if heals:
        world.start(replacement)
    world.advance(1)
    assert decide(world, "1") == ["small" if heals else "large"]


def test_room_stays_held_while_the_second_victim_waits_for_the_first_to_be_replaced():
    world = waiting()
    world.service("web", "0" * 16, "250m")
    world.advance(700)
    assert decide(world) == ["web", "web"]
    carry_out(world)
    slow = world.bind(world.pod("web", "250m"), "spare")
    for _ in range(10):
        world.advance(30)
        assert decide(world) == "workload-recovering"
        assert world.ask("backlog") == world.restarted().ask("backlog") == {"0": "hold"}
    world.start(slow)
    assert decide(world) == ["web"]
    world.advance(300)
    assert world.ask("backlog") == {}


def test_two_victims_of_one_workload_are_not_begun_if_the_first_could_not_be_replaced():
    world = waiting(spare="0")
    world.service("web", "0" * 16, "250m")
    assert decide(world) == "no-plan"


def test_at_most_so_many_evictions_a_minute():
    world = waiting(11)
    for number in range(11):
        world.service(f"app-{number}", [str(number), "elsewhere"], "4")
    for number in range(10):
        carry_out(world, str(number))
        world.run("elsewhere", f"app-{number}", "4")
        world.advance(1)
    assert decide(world, "10") == decide(world.restarted(), "10") == "rate-limit"
    world.advance(50)
    assert decide(world, "10") == ["app-10"]


def test_a_node_gives_up_three_victims_an_hour():
    world = waiting()
    world.service("web", ["0", "spare"], "4")
    for _ in range(3):
        carry_out(world)
        world.run("0", "web", "4")
    assert decide(world) == "node-limit"
    world.advance(3600)
    assert (decide(world), world.engine.evictions(world.now)) == (["web"], {"0": []})


def test_three_victims_without_a_place_stop_all_evictions_for_as_long_as_it_takes():
    world = waiting(4, spare="0")
    world.daemonset("other")
    world.waiting["3"] = world.daemon("3", "other", priority=1)
    for number in range(4):
        world.service(f"app-{number}", [str(number), "elsewhere"], "4")
    for node in "012":
        carry_out(world, node)
    world.advance(30)
    assert decide(world, "3") == "replacements-pending"
    replacements = [world.unschedulable(world.pod(f"app-{n}", "4")) for n in range(3)]
    world.advance(24 * 3600)
    assert all(world.engine.evictions(world.now).values())
    assert decide(world, "3") == decide(world.restarted(), "3") == "cluster-full"
    world.bind(replacements[0], "elsewhere")
    assert decide(world, "3") == ["app-3"]


def test_room_that_the_scheduler_has_promised_to_another_is_not_counted():
    world = waiting()
    world.service("small", ["0", "spare"], "1"), world.service("large", ["0", "spare"], "3")
    world.show(world.pod("vip", "1", priority=10), nominatedNodeName="0")
    assert decide(world) == ["large"]


def test_an_eviction_that_turns_out_not_to_have_happened_is_not_waited_for():
    world = waiting()
    world.service("web", ["0", "spare"], "4")
    note(world, "0", plan(world).record)
    assert decide(world) == "workload-recovering"
    world.advance(30)
    assert decide(world) == ["web"]


def test_a_refused_pod_is_left_alone_for_a_while_and_three_refusals_end_it():
    world = waiting()
    world.service("web", ["0", "spare"], "4")
    for expected in (["web"], ["web"], "node-limit"):
        note(
            world, "0", replace(plan(world).record, refused=True, held_until=moment(world.now + 10))
        )
        assert decide(world) == "no-plan"
        world.advance(10)
        assert decide(world) == expected


@pytest.mark.parametrize(
    ("cpu", "port", "expected"),
    [("1", None, ["large"]), ("3900m", None, ["small"]), ("1", 80, ["small"])],
)
def test_a_daemon_ahead_in_the_queue_is_counted_if_it_would_take_the_room(cpu, port, expected):
    world = waiting()
    world.service("small", ["0", "spare"], "1")
    world.service("large", ["0", "spare"], "3", host_port=80)
    world.daemon("0", "rival", cpu, priority=10, host_port=port)
    assert decide(world) == expected


@pytest.mark.parametrize(
    "change",
    [
        lambda world: world.node(
            "0", [{"key": "node.kubernetes.io/unreachable", "effect": "NoExecute"}]
        ),
        lambda world: world.set_fresh(False),
        lambda world: world.unschedulable(world.waiting["0"], "pod has unbound immediate claims"),
        lambda world: world.fail(world.bind(world.daemon("0"), "0"), "SysctlForbidden"),
        lambda world: world.show(world.waiting["0"], nominatedNodeName="0"),
    ],
    ids=["unreachable", "stale", "blocked", "rejected", "preempting"],
)
def test_no_eviction_where_it_would_gain_nothing(change):
    world = waiting()
    world.service("web", ["0", "spare"], "4")
    change(world)
    assert decide(world) == "no-plan"


def test_the_diagnosis_counts_what_keeps_each_pod_from_moving():
    world = waiting()
    world.service("cache", "000", "1", volumes=[{"name": "data", "emptyDir": {}}])
    world.service("only", "0", "1")
    diagnosis, [daemonset] = world.engine.diagnosis(world.now), world.engine.daemonsets.values()
    finding = diagnosis.examine(daemonset, record(world.waiting["0"]))
    [problem] = diagnosis.problems(daemonset, [finding])
    assert "3 pods with data in an emptyDir" in problem.next_step
    assert "1 pod without a second replica (add a replica" in problem.next_step


def test_nobody_goes_while_the_room_also_depends_on_a_pod_that_may_never_finish_terminating():
    world = waiting()
    world.run("0", None, "3500m")
    world.service("web", ["0", "spare"], "400m")
    lingering = world.terminate(world.run("0", None, "100m"), grace=365 * 24 * 3600)
    assert decide(world) is Delay.NO_PLAN
    health = world.engine.diagnosis(world.now).health(world.engine.daemonsets["default/agent"])
    assert "nothing is evicted while other pods there are term" in health.problems[0].next_step
    world.delete(lingering)
    assert decide(world) == ["web"]


@pytest.mark.parametrize(("hard", "expected"), [(False, ["web", "web"]), (True, Delay.NO_PLAN)])
def test_two_pods_of_a_workload_go_only_if_nothing_unknown_can_strand_the_first(hard, expected):
    world = waiting()
    world.run("0", None, "3500m")
    when = "DoNotSchedule" if hard else "ScheduleAnyway"
    spread = [{"maxSkew": 1, "topologyKey": "zone", "whenUnsatisfiable": when}]
    world.service("web", ["0", "0", "spare"], "250m", topologySpreadConstraints=spread)
    assert decide(world) == expected


@pytest.mark.parametrize(
    ("fates", "gains"),
    [([Fault.IMAGE_PULL], False), ([Fault.CONFIG_ERROR], False), ([Fault.IMAGE_PULL, None], True)],
)
def test_nothing_is_evicted_or_held_for_a_daemon_that_starts_nowhere(fates, gains):
    world = waiting()
    world.service("web", ["0", "spare"], "4")
    for number, fate in enumerate(fates):
        world.node(f"roomy-{number}", at_start=True)
        world.start(world.bind(world.daemon(f"roomy-{number}"), f"roomy-{number}"), fate)
    assert decide(world) == (["web"] if gains else Delay.NO_PLAN)
    world.node("new")
    assert ("new" in world.ask(cpu="4")) == gains


def test_holds_already_made_end_when_the_daemon_turns_out_to_start_nowhere():
    world = World("old")
    world.daemonset()
    first = world.bind(world.daemon("old"), "old")
    world.node("new")
    assert "new" in world.ask(cpu="4")
    world.start(first, Fault.IMAGE_PULL)
    assert not world.ask(cpu="4")
    world.start(first)
    assert "new" in world.ask(cpu="4")


@pytest.mark.parametrize(
    ("selector", "covers"),
    [
        ({}, True),
        ({"matchLabels": {"app": "web"}}, True),
        ({"matchLabels": {"app": "web", "tier": "front"}}, False),
        ({"matchLabels": {"app": "other"}}, False),
        ({"matchExpressions": [{"key": "app", "operator": "Exists"}]}, True),
        ({"matchExpressions": [{"key": "app", "operator": "In", "values": ["a", "web"]}]}, True),
        ({"matchExpressions": [{"key": "app", "operator": "NotIn", "values": ["a"]}]}, True),
        (None, False),
    ],
)
def test_a_budget_is_found_whatever_its_selector_and_not_once_that_has_changed(selector, covers):
    world = waiting()
    world.service("web", ["0", "spare"], "4")
    metadata = {"name": "guard", "namespace": "default", "uid": "guard"}
    world.put("PodDisruptionBudget", {"metadata": metadata, "spec": {"selector": selector}})
    assert decide(world) == (Delay.NO_PLAN if covers else ["web"])
    world.put("PodDisruptionBudget", {"metadata": metadata})
    assert decide(world) == ["web"]
