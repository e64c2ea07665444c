"""`routing.pods: troubled`, when a replacement reaches the webhook ahead of the watch."""

import asyncio

import msgspec
import pytest
from prometheus_client import CollectorRegistry

from extender.api.webhook import Admission, Router
from extender.cluster.watching.view import LONGEST_WAIT, View
from extender.model.settings import Settings
from extender.policy.engine import Engine
from extender.sandbox import objects, statuses
from tests.interfaces.fakes import FakeClient, LoopClock, running, simulated


@pytest.mark.parametrize(
    ("replicas", "rejected_after", "routed", "waited"),
    [(1, 0.1, True, 0.1), (1, 5, False, LONGEST_WAIT), (2, 5, False, 0)],
    ids=["late-news", "no-news", "scaling-up"],
)
@simulated
async def test_a_replacement_waits_a_moment_for_news(replicas, rejected_after, routed, waited):
    client, clock = FakeClient(), LoopClock()
    client.put(objects.node("node"))
    owner = client.put(objects.workload("ReplicaSet", "web", replicas))
    pod = objects.pod("web")
    pod["metadata"]["ownerReferences"] = [
        {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "web", "controller": True}
        | {"uid": owner["metadata"]["uid"]}
    ]
    first = client.put(pod | {"status": {"phase": "Pending"}})
    config = {"routing": {"pods": "troubled"}, "daemons": {"schedulers": ["second"]}}
    engine = Engine(Settings.model_validate(config))
    view = View(client, engine, clock)
    router = Router(engine, view, None, CollectorRegistry(), clock)

    async with running(view.run()):
        await asyncio.sleep(1)
        bound = client.put(first | {"spec": first["spec"] | {"nodeName": "node"}})
        await asyncio.sleep(1)
        failed = bound | {"status": statuses.rejected(bound, clock.time(), "OutOfcpu")}
        asyncio.get_running_loop().call_later(rejected_after, client.put, failed)
        began = clock.monotonic()
        admission = Admission(
            "7", namespace="default", object=msgspec.Raw(msgspec.json.encode(pod))
        )
        assert ("patch" in await router.answer(admission, "api-server")) == routed
        assert clock.monotonic() - began == pytest.approx(waited, abs=0.01)
