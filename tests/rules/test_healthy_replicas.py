"""The index of replicas that run well, against a walk over all of them."""

import math
import random

import pytest
from msgspec.structs import replace

from extender.model.status import Fault
from extender.policy.state import State
from tests.rules.world import World, record


def by_walking(state, pod, now, bound_by):
    well = [
        other
        for other in state.replicas(pod.workload)
        if other.workload == pod.workload and other.runs_well(now)
        if other.node != pod.node and other.bound_at <= bound_by
    ]
    return max(well, key=lambda other: (other.bound_at, other.uid), default=None)


@pytest.mark.parametrize("seed", range(20))
def test_it_follows_every_change_and_the_passing_of_time(seed):
    chance, state, world = random.Random(seed), State(), World("a")
    now, answers = world.now, set()
    revisions = [
        record(world.run("a", "db", kind="StatefulSet", labels={"controller-revision-hash": hash}))
        for hash in "12"
    ]
    assert revisions[0].workload != revisions[1].workload
    for _ in range(600):
        now += chance.choice([0, 1, 20])
        pod = replace(
            chance.choice(revisions),
            uid=str(chance.randrange(12)),
            node=chance.choice("abc"),
            bound_at=now - chance.randrange(100),
            ready=chance.random() < 0.8,
            fault=chance.choice([None, None, None, Fault.CRASH]),
            crashed_at=chance.choice([0.0, now - chance.randrange(90)]),
            deleting=chance.choice([0.0, 0.0, 0.0, now]),
            finished=chance.random() < 0.1,
        )
        if chance.random() < 0.7:
            state.put(pod)
        else:
            state.drop("Pod", pod.uid)
        bound_by = chance.choice([math.inf, now - chance.randrange(200)])
        found = state.well_elsewhere(pod, pod.node, now, bound_by)
        assert found is by_walking(state, pod, now, bound_by)
        answers.add(found and bool(found.crashed_at))
    assert answers == {None, False, True}
