"""Whether the extender has any say in where a pod goes, as far as a command can tell."""

from dataclasses import dataclass
from typing import NamedTuple

from extender.cluster.client import ApiError
from extender.cluster.commands.installation import find_routes
from extender.cluster.commands.reader import Reader
from extender.cluster.kinds import LEASES
from extender.cluster.lease import find_lease, is_held, settings_in
from extender.cluster.rights import Right
from extender.cluster.scheduler_lease import SchedulerLease, why_down
from extender.model.names import DEFAULT_SCHEDULER
from extender.model.settings import Settings


class Coverage(NamedTuple):
    in_force: bool | None
    """None if the user may not see enough to tell."""
    note: str = ""


@dataclass(frozen=True)
class Service:
    """The running extender, by its Lease."""

    settings: Settings
    doubt: Coverage | None = None
    """Set if it has no say in any pod, or may not have."""


async def find_service(reader: Reader) -> Service:
    with reader.trying(Right("list", LEASES)):
        lease = await find_lease(reader.client)
        if not lease:
            absent = "No extender's Lease was found, so none seems to run and nothing is enforced."
            return Service(Settings(), Coverage(False, absent))
        if not (settings := settings_in(lease)):
            newer = "The extender's settings cannot be read; is it newer than this command?"
            return Service(Settings(), Coverage(None, newer))
        if not is_held(lease):
            down = "The extender seems to be down, so nothing is enforced: nobody renews its Lease."
            return Service(settings, Coverage(False, down))
        if settings.dry_run:
            return Service(settings, Coverage(False, "This is a dry run, so nothing is enforced."))
        return Service(settings)
    return Service(Settings(), Coverage(None, "You may not see whether the extender serves you."))


async def of_pod(reader: Reader, service: Service, scheduler: str, waiting: bool) -> Coverage:
    """For a pod that exists, and so keeps its scheduler."""
    settings = service.settings
    down = await _why_down(reader, settings, scheduler) if waiting else ""
    if service.doubt:
        found = service.doubt
    elif settings.serves(scheduler):
        found = Coverage(True)
    else:
        found = Coverage(False, f"Its scheduler, {scheduler}, does not call the extender.")
    if not down:
        return found
    second = scheduler == settings.second_scheduler
    remedy = " Start it, or run `tabu-extender unroute`." if second else ""
    return found._replace(note=f"Nothing will place it, since {down}.{remedy} {found.note}".strip())


async def of_new_pods(reader: Reader, service: Service, namespace: str, scheduler: str) -> Coverage:
    """For pods that are yet to be created, naming this scheduler, which the webhook may change."""
    settings, second = service.settings, service.settings.second_scheduler
    if service.doubt or settings.serves(scheduler):
        return service.doubt or Coverage(True)
    unserved = f"New pods go to {scheduler}, which does not call the extender"
    if scheduler != DEFAULT_SCHEDULER or not second:
        return Coverage(False, f"{unserved}.")
    try:
        routes = await find_routes(reader.client)
    except ApiError as error:
        if error.status != 403:
            raise
        return Coverage(None, f"You may not see whether new pods are routed to {second}.")
    if routes is None or namespace not in routes:
        return Coverage(False, f"{unserved}; add {namespace} to policies.routeNamespaces.")
    if down := await _why_down(reader, settings, second):
        return Coverage(False, f"{unserved}, while {down}.")
    troubled = settings.routing.pods == "troubled"
    which = " that a tabu, a suspect node or an annotation bears on" if troubled else ""
    return Coverage(True, f"New pods{which} are routed to {second}, which calls the extender.")


async def _why_down(reader: Reader, settings: Settings, scheduler: str) -> str:
    if await SchedulerLease(reader.client, settings, scheduler).seems_up():
        return ""
    return await why_down(reader.client, settings, scheduler)
