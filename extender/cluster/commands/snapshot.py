"""One look at the cluster, for the commands."""

import asyncio
import time
from collections.abc import Callable
from typing import Any

from extender.cluster.client import Client
from extender.cluster.kinds import Feed, feeds
from extender.cluster.listing import pages
from extender.cluster.watching.intake import Intake
from extender.model.settings import Settings
from extender.policy.engine import Engine


async def snapshot(client: Client, settings: Settings, progress: Callable[[int], None]) -> Engine:
    """The policy as a service that had just started would have it. `progress` counts objects."""
    engine = Engine(settings)

    async def load(feed: Feed[Any]) -> None:
        intake = Intake(feed)
        async for page in pages(client, feed.kind):
            now = time.time()
            for item in page.items:
                intake.put(item, now, True)
            for unreadable in page.unreadable:
                intake.skip(unreadable, now)
            progress(len(page.items))

    await asyncio.gather(*map(load, feeds(engine)))
    engine.set_view(fresh=True, pod_version=0)
    return engine
