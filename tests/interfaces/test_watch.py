"""The watch, the lists and the client's patience, on a virtual clock."""

import asyncio
import json

import pytest

from extender.cluster.client import ApiError
from extender.cluster.kinds import NODES, PODS, Feed
from extender.cluster.listing import PAGE_SIZE, get_one, list_all
from extender.cluster.watching.watch import LONGEST_RETRY_AFTER, Watch
from extender.sandbox import objects
from tests.interfaces.fakes import FakeClient, LoopClock, running, simulated

HOUR = 3600


def watching(client, kind=PODS):
    """The watch, and what it has fed by key. The label `poison` makes the feed raise."""
    names = {}

    def put(item, _now, _at_start):
        if "poison" in (item.metadata.labels or ()):
            raise OverflowError("too odd")
        key = item.metadata.uid if kind is PODS else item.metadata.name
        names[key] = item.metadata.name
        return key

    feed = Feed(kind, put, lambda key, _: names.pop(key), names)
    return Watch(client, feed, 30, lambda: None, LoopClock()), names


def undecodable(item):
    return item | {"metadata": item["metadata"] | {"creationTimestamp": "0000-00-00"}}


def poisonous(item):
    return item | {"metadata": item["metadata"] | {"labels": {"poison": ""}}}


def refusing(error, when, times=10**9):
    left = iter(range(times))

    def intercept(request):
        if when(request) and next(left, None) is not None:
            raise error

    return intercept


def is_watch(request):
    return "watch" in request.query


def is_count(request):
    return "resourceVersionMatch" in request.query


@simulated
async def test_an_intact_watch_follows_every_change_from_one_list():
    client = FakeClient()
    first = client.put(objects.pod("first"))
    watch, names = watching(client)
    async with running(watch.run()):
        await asyncio.sleep(1)
        client.put(objects.pod("second")), client.delete(first)
        await asyncio.sleep(HOUR)
    assert (list(names.values()), watch.lists, watch.live) == (["second"], 1, True)


@pytest.mark.parametrize("spoil", [undecodable, poisonous])
@pytest.mark.parametrize(("kind", "make"), [(PODS, objects.pod), (NODES, objects.node)])
@simulated
async def test_an_unreadable_object_is_skipped_and_leaves_no_record(kind, make, spoil, caplog):
    client = FakeClient()
    listed = client.put(spoil(make("listed")))
    client.put(make("good")), client.put(make("turns"))
    watch, names = watching(client, kind)
    async with running(watch.run()):
        await asyncio.sleep(1)
        assert (sorted(names.values()), watch.skipped) == (["good", "turns"], 1)
        client.put(spoil(make("turns"))), client.put(spoil(make("turns")))
        await asyncio.sleep(HOUR)
        assert (list(names.values()), watch.skipped, watch.version) == (["good"], 3, "5")
        client.put(make("turns")), client.delete(listed)
        await asyncio.sleep(HOUR)
    assert (sorted(names.values()), watch.lists, watch.live) == (["good", "turns"], 1, True)
    [first, second] = caplog.messages
    assert "listed" in first and "turns" in second


@simulated
async def test_commands_list_past_an_unreadable_object_and_name_it(caplog):
    client = FakeClient()
    client.put(undecodable(objects.pod("odd"))), client.put(objects.pod("good"))
    assert [pod.metadata.name for pod in await list_all(client, PODS)] == ["good"]
    assert "default/odd" in caplog.text
    with pytest.raises(ApiError, match="cannot read Pod odd"):
        await get_one(client, PODS, "default", "odd")


@simulated
async def test_an_object_nested_thousands_deep_is_read_like_any_other():
    def deepened(value):
        deep = '{"f:a\\"}":[' * 3000 + "]}" * 3000
        return json.dumps(value).replace('"DEEP"', deep).encode()

    client = FakeClient()
    listed = client.put(objects.pod("listed") | {"extra": "DEEP"})
    page = deepened({"metadata": {"resourceVersion": "1"}, "items": [listed]})
    client.intercept = lambda request: page if request.query == {"limit": PAGE_SIZE} else None
    client.edit = deepened
    watch, names = watching(client)
    async with running(watch.run()):
        await asyncio.sleep(1)
        client.put({"extra": "DEEP"} | objects.pod("watched"))
        await asyncio.sleep(1)
    assert (sorted(names.values()), watch.skipped) == (["listed", "watched"], 0)


@simulated
async def test_a_damaged_event_is_fetched_again_with_no_list():
    client = FakeClient()
    damage = [b'{"type": "ADD']
    client.edit = lambda event: damage.pop() if damage else event
    watch, names = watching(client)
    async with running(watch.run()):
        client.put(objects.pod("before"))
        await asyncio.sleep(1)
        client.put(objects.pod("after"))
        await asyncio.sleep(2)
    assert (len(names), watch.lists, watch.live, damage) == (2, 1, True, [])


@simulated
async def test_a_lost_delete_is_mended_by_the_next_renewal():
    client = FakeClient()
    doomed = client.put(objects.pod("doomed"))
    client.edit = lambda _: None
    watch, names = watching(client)
    async with running(watch.run()):
        await asyncio.sleep(1)
        client.delete(doomed)
        await asyncio.sleep(31)
    assert (names, watch.lists, watch.live) == ({}, 2, True)


@pytest.mark.parametrize(
    ("drifts", "most"), [(False, 1), (True, 10)], ids=["off-by-one", "drifting"]
)
@simulated
async def test_a_count_that_is_wrong_is_not_an_outage(drifts, most):
    def miscount(request):
        wrong = {"continue": "more", "remainingItemCount": len(client.requests) if drifts else 1}
        return {"metadata": wrong} if is_count(request) else None

    client = FakeClient()
    client.intercept = miscount
    watch, _ = watching(client)
    async with running(watch.run()):
        await asyncio.sleep(12 * HOUR + 15)
    assert watch.live and watch.lists <= most


@pytest.mark.parametrize("status", [0, 403, 410, 429, 500])
@simulated
async def test_a_count_that_fails_changes_nothing(status):
    client = FakeClient()
    client.intercept = refusing(ApiError(status, "no"), is_count)
    watch, _ = watching(client)
    async with running(watch.run()):
        await asyncio.sleep(600)
    assert (watch.lists, watch.live) == (1, True)


@simulated
async def test_a_restored_backup_is_listed_anew():
    client = FakeClient()
    client.put(objects.pod("kept")), client.put(objects.pod("lost"))
    watch, names = watching(client)
    async with running(watch.run()):
        await asyncio.sleep(1)
        client.store.history.pop()
        await asyncio.sleep(31)
    assert (list(names.values()), watch.live) == (["kept"], True)


@simulated
async def test_a_throttled_page_is_asked_for_again_and_the_list_goes_on():
    client = FakeClient()
    for number in range(PAGE_SIZE + 1):
        client.put(objects.pod(f"pod-{number}"))
    throttled = ApiError(429, "slow down", retry_after=7)
    client.intercept = refusing(throttled, lambda request: "continue" in request.query, times=2)
    assert len(await list_all(client, PODS)) == PAGE_SIZE + 1
    _, one, two, three = client.requests
    assert one.query == two.query == three.query
    assert two.at - one.at >= 7 and three.at - two.at >= 7


@pytest.mark.parametrize(("asked", "waited"), [(20, 20), (10**6, LONGEST_RETRY_AFTER)])
@simulated
async def test_a_throttled_watch_is_not_live_while_it_waits_as_long_as_it_was_told(asked, waited):
    client = FakeClient()
    client.intercept = refusing(ApiError(429, "slow down", retry_after=asked), is_watch, times=1)
    watch, _ = watching(client)
    async with running(watch.run()):
        await asyncio.sleep(waited - 1)
        assert not watch.live
        await asyncio.sleep(2)
    assert (watch.live, watch.lists) == (True, 1)


@pytest.mark.parametrize(("asked", "tries"), [(0, 4), (3, 2), (60, 1)])
@simulated
async def test_a_throttled_write_ends_within_its_timeout(asked, tries):
    client = FakeClient()
    client.intercept = refusing(ApiError(429, "slow down", retry_after=asked), lambda _: True)
    with pytest.raises(ApiError, match="slow down"):
        await client.patch(NODES.path(name="node"), {}, timeout=5)
    assert len(client.requests) == tries and LoopClock().monotonic() < 5


@simulated
async def test_a_request_with_no_answer_ends_at_its_timeout():
    client = FakeClient()
    client.latency = HOUR
    with pytest.raises(ApiError, match="timed out"):
        await client.patch(NODES.path(name="node"), {}, timeout=5)
    assert LoopClock().monotonic() == pytest.approx(5)


@simulated
async def test_an_eviction_sees_its_429_at_once():
    client = FakeClient()
    client.intercept = refusing(ApiError(429, "budget", retry_after=1), lambda _: True)
    with pytest.raises(ApiError, match="budget"):
        await client.request("POST", f"{PODS.path('default', 'web')}/eviction", body={"kind": "E"})
    assert len(client.requests) == 1
