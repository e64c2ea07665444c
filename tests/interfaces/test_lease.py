"""Leader election, on a virtual clock."""

import asyncio
import contextlib
import random
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest

from extender.cluster.client import ApiError
from extender.cluster.lease import Lease, find_lease
from extender.model.names import SETTINGS
from extender.model.settings import Settings
from tests.interfaces.fakes import FakeClient, LoopClock, Store, running, simulated

DURATION = Settings().cluster.lease_duration


@contextlib.asynccontextmanager
async def replica(store, stale_for=lambda: 0):
    client = FakeClient(store)
    lease = Lease(client, Settings(), LoopClock())
    async with running(lease.run(stale_for)):
        await asyncio.sleep(0.1)
        yield lease, client


def refuse(status):
    def intercept(_):
        raise ApiError(status, "refused", retry_after=1)

    return intercept


@simulated
async def test_the_first_replica_leads_and_goes_on_leading():
    store = Store()
    async with replica(store) as (first, _), replica(store) as (second, _):
        for _ in range(300):
            assert (first.leading, second.leading) == (True, False)
            await asyncio.sleep(1)


@simulated
async def test_a_released_lease_is_taken_without_waiting_it_out():
    store = Store()
    async with replica(store) as (first, _):
        pass
    async with replica(store) as (second, _):
        await first.release()
        await asyncio.sleep(DURATION / 5)
        assert (first.leading, second.leading) == (False, True)


@simulated
async def test_a_replica_that_stays_stale_lets_the_lease_go():
    store, stale = Store(), [0]
    async with replica(store, lambda: stale[0]) as (first, _), replica(store) as (second, _):
        stale[0] = DURATION
        await asyncio.sleep(DURATION * 1.5)
        assert (first.leading, second.leading) == (False, True)


@simulated
async def test_a_lease_deleted_by_hand_is_waited_out_while_its_holder_may_not_know():
    store = Store()
    async with replica(store) as (first, cut_off), replica(store) as (second, _):
        cut_off.intercept = refuse(0)
        [(path, lease)] = store.objects.items()
        store.record("DELETED", path, lease)
        await asyncio.sleep(DURATION / 2)
        assert (first.leading, second.leading) == (True, False)
        await asyncio.sleep(DURATION)
        assert (first.leading, second.leading) == (False, True)


@pytest.mark.parametrize("seed", range(10))
@simulated
async def test_a_write_begun_by_one_leader_has_timed_out_before_another_leads(seed):
    chance, store, clock = random.Random(seed), Store(), LoopClock()
    async with replica(store) as one, replica(store) as two, replica(store) as three:
        last_led = {}
        for _ in range(6000):
            for lease, client in (one, two, three):
                if chance.random() < 0.005:
                    client.latency = chance.choice([0.001, 0.001, 2, 4.9, 60])
                    client.intercept = chance.choice(
                        [refuse(429), refuse(500), *[lambda _: None] * 3]
                    )
                if lease.leading:
                    now = last_led[lease] = clock.monotonic()
                    others = [at for other, at in last_led.items() if other is not lease]
                    assert all(now - at >= lease.write_timeout for at in others)
            await asyncio.sleep(0.1)
    assert len(last_led) > 1


def published(namespace, age=0, dry_run=False, holder="someone"):
    renewed = (datetime.now(UTC) - timedelta(seconds=age)).isoformat()
    settings = Settings(dryRun=dry_run).model_dump_json(by_alias=True)
    return {
        "metadata": {"namespace": namespace, "annotations": {SETTINGS: settings}},
        "spec": {"holderIdentity": holder, "renewTime": renewed, "leaseDurationSeconds": 15},
    }


@pytest.mark.parametrize(
    ("installation", "other"),
    [
        ({"namespace": "infra", "age": 2}, {"namespace": "kube-system", "dry_run": True}),
        ({"namespace": "kube-system", "age": 2}, {"namespace": "tenant", "age": -(10**6)}),
        ({"namespace": "infra", "dry_run": True}, {"namespace": "kube-system", "age": 3600}),
        ({"namespace": "infra", "age": 2}, {"namespace": "kube-system", "holder": ""}),
    ],
    ids=["a laptop's dry run", "a tenant's copy", "one left behind", "one released"],
)
@simulated
async def test_the_commands_go_by_the_installation_that_acts(installation, other):
    async def get(*_):
        return {"items": [published(**other), published(**installation)]}

    found = await find_lease(SimpleNamespace(get=get))
    assert found["metadata"]["namespace"] == installation["namespace"]
