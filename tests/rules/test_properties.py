"""Random histories: the scheduler can use every answer, and nothing is kept for ever."""

import json
import random
from collections import deque

import pytest

from extender.api.protocol import OfferRequest, PreemptRequest, prioritize_reply
from extender.model.names import AVOID_NODES, FORBID_NODES
from extender.policy.objection import MESSAGES
from tests.rules.test_bans import KUBELET
from tests.rules.world import World

NODES = [f"n{number}" for number in range(12)]


def some_nodes(chance):
    return chance.sample(NODES, chance.randint(0, len(NODES)))


def happen(world, pods, chance):
    node = chance.choice(NODES)
    spec = {
        "cpu": chance.choice([None, "500m", "2"]),
        "priority": chance.choice([0, 0, 10]),
        "host_port": chance.choice([None, None, 80]),
    }
    marks = {
        key: ",".join(some_nodes(chance))
        for key in (FORBID_NODES, AVOID_NODES)
        if chance.random() < 0.2
    }
    owner = chance.choice(["web", "db", "ci", None])
    bound = [p for p in pods if "nodeName" in p["spec"] and p["status"]["phase"] != "Failed"]
    unbound = [pod for pod in pods if "nodeName" not in pod["spec"]]
    match chance.randrange(12):
        case 0 | 1:
            pods.append(world.pod(owner, annotations=marks, **spec))
        case 2:
            pods.append(world.reject(node, owner, **spec))
        case 3:
            pods.append(world.daemon(node, **spec))
        case 4 if unbound:
            world.bind(chance.choice(unbound), node)
        case 5 if bound:
            chance.choice([world.start, world.evict, world.terminate])(chance.choice(bound))
        case 6 if bound:
            world.fail(chance.choice(bound), "Evicted", "low on memory", KUBELET)
        case 7 if pods:
            world.delete(pods.pop(chance.randrange(len(pods))))
        case 8:
            taints = [{"key": "a", "effect": "NoSchedule"}] * chance.randrange(2)
            world.node(node, taints, uid=chance.choice("xxxy"))
        case 9:
            world.engine.drop_node(node, world.now)
        case 10:
            world.engine.set_fresh(chance.random() < 0.9)
        case _:
            world.advance(chance.choice([0.1, 1, 11]))


def check_verbs(world, pod, pods, chance):
    verbs, offered = world.engine.verbs, some_nodes(chance)
    full = chance.random() < 0.3
    nodes = (
        {"Nodes": {"items": [{"metadata": {"name": n}} for n in offered]}}
        if full
        else {"NodeNames": offered}
    )
    request = OfferRequest(json.dumps({"Pod": pod} | nodes).encode())
    reply = request.filter_reply(verbs.filter(request.pod, request.offer, world.now))
    reply = json.loads(b"".join(reply) if full else reply)
    passed = (
        [n["metadata"]["name"] for n in reply["Nodes"]["items"]] if full else reply["NodeNames"]
    )
    reasons = reply.get("FailedAndUnresolvableNodes", {})
    assert sorted([*passed, *reasons]) == sorted(offered)
    assert set(reasons.values()) <= set(MESSAGES.values())

    scores = json.loads(prioritize_reply(verbs.prioritize(request.pod, request.offer, world.now)))
    assert all(
        s["Host"] in offered and type(s["Score"]) is int and 0 <= s["Score"] <= 10 for s in scores
    )
    assert len({score["Host"] for score in scores}) == len(scores)

    victims = {
        node: {
            "Pods": [
                {"UID": p["metadata"]["uid"]} for p in pods if p["spec"].get("nodeName") == node
            ]
            or None,
            "NumPDBViolations": chance.randrange(2),
        }
        for node in offered
    }
    preemption = PreemptRequest(json.dumps({"Pod": pod, "NodeNameToMetaVictims": victims}).encode())
    raw = preemption.reply(verbs.preempt(preemption.pod, preemption.victims, world.now))
    assert b"null" not in raw
    assert all(
        victims[node] == kept for node, kept in json.loads(raw)["NodeNameToMetaVictims"].items()
    )
    return bool(reasons)


@pytest.mark.parametrize("seed", range(30))
def test_a_random_history(seed):
    chance = random.Random(seed)
    world, pods = World(*NODES, daemons={"evictFor": "*"}, tabu={"poisonNodes": 3}), []
    world.daemonset()
    refusals = 0
    for _ in range(400):
        happen(world, pods, chance)
        if unbound := [pod for pod in pods if "nodeName" not in pod["spec"]]:
            refusals += check_verbs(world, chance.choice(unbound), pods, chance)
    assert refusals

    world.engine.set_fresh(True)
    # Every refusal that the extender thought up has a deadline.
    world.advance(3600 + 120)
    assert world.ask(cpu="4") == {}

    for pod in pods:
        world.delete(pod)
    for _ in range(2):
        world.advance(3601)
    for node in NODES:
        world.engine.drop_node(node, world.now)
    world.engine.drop_daemonset("agent")
    world.advance(1)
    world.engine.notices.clear()
    assert leftovers(world.engine) == []


def leftovers(part, path="engine", seen=None):
    """Every container under the engine that is not empty."""
    seen = seen or set()
    if isinstance(part, dict | set | list | deque):
        return [path] if part else []
    if id(part) in seen or not type(part).__module__.startswith("extender.policy"):
        return []
    seen.add(id(part))
    return [
        found
        for name, value in vars(part).items()
        for found in leftovers(value, f"{path}.{name}", seen)
    ]
