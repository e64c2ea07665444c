"""`explain` reads only what bears on its pod, and never takes an unread node for an empty one."""

import time
from datetime import UTC, datetime

import msgspec
import pytest

from extender.cluster.commands.reader import Reader
from extender.cluster.commands.surroundings import MOST_EXAMINED, surroundings
from extender.cluster.kinds import DAEMONSETS, NODES, PODS
from extender.model import wire
from extender.model.placement import pinned_to
from extender.model.pod import read_pod
from extender.model.settings import Settings
from extender.policy.engine import Engine
from extender.sandbox import objects
from tests.interfaces.fakes import FakeClient, simulated

NO_ROOM = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}


@pytest.mark.parametrize(("resident", "held"), [("100m", MOST_EXAMINED), ("3500m", 0)])
@simulated
async def test_the_requests_do_not_grow_with_the_cluster(resident, held):
    client, names = FakeClient(), [f"node-{number}" for number in range(MOST_EXAMINED + 10)]
    agent = objects.daemonset("agent", "1")
    agent["metadata"]["uid"] = "agent"
    owner = {"kind": "DaemonSet", "name": "agent", "uid": "agent", "controller": True}

    def pod(name, cpu, **spec):
        made = objects.pod(name, cpu, **spec)
        made["metadata"] |= {"uid": name, "creationTimestamp": datetime.now(UTC).isoformat()}
        return made

    def daemon(node):
        made = pod(f"agent-{node}", "1", affinity={"nodeAffinity": pinned_to(node)})
        made["metadata"]["ownerReferences"] = [owner]
        return made | {"status": {"conditions": [NO_ROOM | {"message": "1 Insufficient cpu."}]}}

    def answer(request):
        items = {NODES.path(): list(map(objects.node, names)), DAEMONSETS.path(): [agent]}
        if request.path == PODS.path():
            node = request.query["fieldSelector"].removeprefix("spec.nodeName=")
            found = [pod(node, resident, nodeName=node)] if node else list(map(daemon, names))
            items[request.path] = found
        return {"metadata": {}, "items": items.get(request.path)}

    client.intercept = answer
    large, now = read_pod(msgspec.convert(pod("large", "3"), wire.Pod)), time.time()
    records, unexamined = await surroundings(Reader(client), large, Settings(), now)
    assert (len(client.sent("GET", "/pods")), unexamined) == (1 + MOST_EXAMINED, 10)

    engine = Engine(Settings())
    for record in records:
        engine.apply(record, now, listed=True)
    engine.set_view(fresh=True, pod_version=0)
    assert sum(len(reason.nodes) for reason in engine.explain(large, now).objections) == held
