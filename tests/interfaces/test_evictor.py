"""The evictor, the view and the waker on a virtual clock, against an API server in memory."""

import asyncio
import contextlib
from types import SimpleNamespace

import pytest

from extender.cluster.client import ApiError
from extender.cluster.kinds import WATCHED
from extender.cluster.watching.view import View
from extender.controller.evictions import Evictor
from extender.controller.upkeep import Waker
from extender.model.evictions import Eviction, read_evictions, write_evictions
from extender.model.memory import StoredWorkload, moment
from extender.model.names import EVICTIONS
from extender.model.settings import Settings
from extender.policy.engine import Engine
from tests.interfaces.fakes import FakeClient, LoopClock, running, simulated
from tests.rules.world import World, record

VERSIONS = {kind.name: kind.api_version for kind in WATCHED}


def full_node(annotations_of_b=None):
    """A daemon pod waits for node `a`, which one of two replicas fills."""
    world, client = World("a", "b"), FakeClient()
    world.annotate("b", annotations_of_b or {})
    world.daemonset()
    world.daemon("a")
    client.replicas = world.service("web", "ab", "4")
    for (kind, _), manifest in world.objects.items():
        manifest |= {"apiVersion": VERSIONS[kind], "kind": kind}
        client.put(manifest)
    return client


@contextlib.asynccontextmanager
async def evicting(client, leading=True, **settings):
    engine = Engine(Settings.model_validate({"daemons": {"evictFor": "*"}} | settings))
    lease = SimpleNamespace(leading=leading, write_timeout=5)
    evictor = Evictor(client, engine, lease, LoopClock())
    async with running(View(client, engine, LoopClock()).run()), running(evictor.run()):
        yield engine, evictor, lease


def on_record(engine):
    return read_evictions(engine.nodes["a"].evictions)


@simulated
async def test_an_eviction_is_recorded_first_and_comes_straight_after_the_fresh_reads():
    client = full_node()
    async with evicting(client) as (engine, evictor, _):
        await asyncio.sleep(29)
        assert not client.sent("PATCH")
        await asyncio.sleep(10)
        [eviction], [note] = client.sent("POST", "/eviction"), client.sent("PATCH")
        last_read = client.requests[client.requests.index(eviction) - 1]
        assert note.at < last_read.at and last_read.query["labelSelector"] == "app=web"
        assert (len(on_record(engine)), evictor.outcomes) == (1, {"evicted": 1})


@pytest.mark.parametrize("how", [{"leading": False}, {"dryRun": True}], ids=str)
@simulated
async def test_a_follower_and_a_dry_run_write_nothing(how):
    client = full_node()
    async with evicting(client, **how) as (engine, _, _):
        await asyncio.sleep(100)
    assert {request.method for request in client.requests} == {"GET"}
    reasons = [event.reason for event in engine.take_events()]
    assert reasons == ["WouldEvict"] * ("dryRun" in how)


@pytest.mark.parametrize("mishap", ["deposed", "sibling-gone", "cannot-read", "cannot-record"])
@simulated
async def test_nothing_is_evicted_if_anything_goes_wrong_on_the_way(mishap):
    client = full_node()
    async with evicting(client) as (engine, _, lease):

        def intercept(request):
            if request.method == "PATCH" and mishap == "cannot-record":
                raise ApiError(403, "denied")
            if "labelSelector" not in request.query:
                return None
            if mishap == "cannot-read":
                raise ApiError(500, "down")
            lease.leading = mishap != "deposed"
            return {"metadata": {}, "items": client.replicas[: 2 - (mishap == "sibling-gone")]}

        client.intercept = intercept
        await asyncio.sleep(62)
        assert client.sent("PATCH") and not client.sent("POST", "/eviction")
        assert mishap == "deposed" or not on_record(engine)


@pytest.mark.parametrize(
    ("status", "outcome", "refusals"),
    [(403, "denied", [True]), (409, "gone", []), (429, "throttled", []), (504, "unknown", [False])],
)
@simulated
async def test_what_stays_on_record_after_an_error(status, outcome, refusals):
    client = full_node()

    def intercept(request):
        if request.path.endswith("/eviction"):
            raise ApiError(status, "no")

    client.intercept = intercept
    async with evicting(client) as (engine, evictor, _):
        await asyncio.sleep(33)
        assert evictor.outcomes[outcome] == 1
        assert [eviction.refused for eviction in on_record(engine)] == refusals


@simulated
async def test_a_node_that_refuses_to_have_its_record_pruned_stops_no_eviction_elsewhere():
    gone = StoredWorkload("apps/v1", "ReplicaSet", "default", "gone", "gone")
    old = Eviction("default/agent", "victim", gone, 2, moment(0), moment(0))
    client = full_node({EVICTIONS: write_evictions([old])})

    def intercept(request):
        if request.path.endswith("/nodes/b"):
            raise ApiError(403, "a webhook guards this node")

    client.intercept = intercept
    async with evicting(client) as (_, evictor, _):
        await asyncio.sleep(100)
    assert evictor.outcomes["evicted"] == 1
    assert len(client.sent("PATCH", "/nodes/b")) == 2


@simulated
async def test_a_wakeup_that_one_node_refuses_goes_to_another():
    world, client = World("a", "b"), FakeClient()
    for manifest in world.objects.values():
        client.put(manifest)

    def intercept(request):
        if request.path.endswith("/a"):
            raise ApiError(403, "a webhook guards this node")

    client.intercept = intercept
    waker = Waker(client, world.engine)
    async with running(waker.run()):
        for _ in range(2):
            world.unschedulable(world.manifest(), "1 node(s) were refused (tabu-extender)")
            await asyncio.sleep(2)
    assert [request.path[-1] for request in client.sent("PATCH")] == ["a", "b", "b"]


@simulated
async def test_made_up_requests_do_not_use_up_the_schedulers_wait():
    client, engine, clock = full_node(), Engine(Settings()), LoopClock()
    view = View(client, engine, clock)
    ahead = World().manifest()
    ahead["metadata"] |= {"resourceVersion": "1000", "uid": "made-up"}
    pod = record(ahead)

    async def waits(caller):
        began = clock.monotonic()
        assert view.is_behind(pod, caller)
        await view.wait_while(lambda: engine.is_behind(pod), caller)
        return round(clock.monotonic() - began, 2)

    async with running(view.run()):
        await asyncio.sleep(1)
        assert [await waits("curl") for _ in range(30)][-1] == 0
        assert await waits("scheduler") == 0.25
        await asyncio.sleep(5)
        assert engine.fresh


@pytest.mark.parametrize(("takes", "is_served"), [(0.02, True), (0.2, False), (60, False)])
@simulated
async def test_waits_for_bindings_go_on_only_while_each_comes_soon(takes, is_served):
    client, engine, clock = full_node(), Engine(Settings()), LoopClock()
    view = View(client, engine, clock)

    async def sees_a_binding():
        due = clock.monotonic() + takes
        call = asyncio.get_running_loop().call_later(takes + 1e-6, client.put, client.replicas[0])
        await view.wait_while(lambda: clock.monotonic() < due, "scheduler", free=0.05)
        call.cancel()
        return clock.monotonic() >= due

    async with running(view.run()):
        await asyncio.sleep(1)
        assert [await sees_a_binding() for _ in range(500)][-1] == is_served
        assert is_served or view.waited < 4
