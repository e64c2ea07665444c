"""`tabu-extender explain`."""

import asyncio
import time
from datetime import datetime
from typing import Annotated

import typer

from extender.cli.connection import connected
from extender.cli.selection import find, split_name
from extender.cli.terminal import Format, Namespace, Output, age, run, show, table, time_left
from extender.cluster.client import Client
from extender.cluster.commands.carriers import WORKLOADS
from extender.cluster.commands.coverage import Coverage, Service, find_service, of_new_pods, of_pod
from extender.cluster.commands.reader import Reader, read_each
from extender.cluster.commands.reported import reported
from extender.cluster.commands.surroundings import surroundings
from extender.cluster.commands.workload_pods import pods_of
from extender.cluster.kinds import DAEMONSETS, NODES, PODS, Kind
from extender.model import wire
from extender.model.memory import moment
from extender.model.names import APP
from extender.model.node import read_node
from extender.model.pod import Pod, read_pod
from extender.model.reports import Explanation, Report, count, some
from extender.model.settings import Settings
from extender.policy.engine import Engine, Record

_EVENTS_SHOWN = 5
_ONLY_IN_THE_SERVICE = (
    "The running service also knows of recent evictions, trials, pacing, pods in flight, and "
    "daemon pods that are yet to be created"
)


class Happening(Report):
    at: datetime
    reason: str
    message: str


class Account(Explanation):
    """What a command can add to the policy's explanation, and what it may have to leave open."""

    pod: str | None  # type: ignore[assignment]
    """None for a pod that the workload has yet to create."""
    in_force: bool | None  # type: ignore[assignment]
    other_nodes: int | None  # type: ignore[assignment]
    events: list[Happening]


@connected
def explain(
    client: Client,
    name: Annotated[
        str, typer.Argument(metavar="POD|KIND/NAME", help="A pod, or a workload: deploy/web.")
    ],
    namespace: Namespace = None,
    output: Output = Format.TABLE,
) -> None:
    """Say why a pod may or may not go where.

    For a workload, that is the pod that has waited longest, or else the next that it creates.
    """
    report = run(_explain(client, namespace, name))
    show(report, output, lambda: _text(report))


async def _explain(client: Client, namespace: str | None, typed: str) -> Account:
    reader = Reader(client)
    async with client:
        pod, notes = await _pod_meant(reader, namespace or client.namespace, typed)
        service = await find_service(reader)
        (records, unexamined), events, coverage = await asyncio.gather(
            surroundings(reader, pod, service.settings, time.time()),
            reported(reader, pod.namespace),
            _coverage(reader, service, pod),
        )
    engine = _engine(service.settings, pod, records, sees_nodes=reader.saw(NODES))
    found = engine.explain(pod, time.time())
    about = {pod.uid, pod.workload.uid, engine.top(pod.workload).uid}
    if not reader.saw(NODES):
        notes.append("Learned tabus are stored on nodes, so you can see them only as Events.")
    if unexamined:
        more = count(unexamined, "more node")
        notes.append(f"Room may be held on {more} where DaemonSet pods wait; too many to examine.")
    where = f": GET /explain/{pod} on its verb port." if pod.name and not pod.node else "."
    return Account(
        **dict(found)
        | {
            "pod": found.pod if pod.name else None,
            "in_force": coverage.in_force,
            "other_nodes": found.other_nodes if reader.saw(NODES) else None,
            "notes": [
                *filter(None, [coverage.note]),
                *found.notes,
                *notes,
                *reader.notes,
                *([] if service.doubt else [_ONLY_IN_THE_SERVICE + where]),
            ],
        },
        events=[
            Happening(at=moment(event.at), reason=event.reason, message=event.message)
            for event in events
            if event.involved_object.uid in about
        ][-_EVENTS_SHOWN:],
    )


async def _pod_meant(reader: Reader, namespace: str, typed: str) -> tuple[Pod, list[str]]:
    given, name = split_name(typed)
    if (
        given in ("", "pod")
        and name.strip(".")
        and (one := await reader.one(PODS, namespace, name))
    ):
        return read_pod(one), []
    kinds = [Kind(kind.api_version, kind.name, wire.Object) for kind in (PODS, DAEMONSETS)]
    kind, metadata = await find(reader, [*kinds, *WORKLOADS], namespace, typed)
    if kind.name == PODS.name:  # It has just been created.
        return await _pod_meant(reader, namespace, typed)
    pods, unborn = await pods_of(reader, kind, metadata)
    waiting = [
        pod for pod in read_each(read_pod, pods) if not (pod.node or pod.finished or pod.deleting)
    ]
    if not waiting:
        seen = "No pod of it waits" if reader.saw(PODS, namespace) else "You may not list its pods"
        return read_pod(unborn), [
            f"{seen}, so this is for its template, which admission may change."
        ]
    longest = min(waiting, key=lambda pod: (pod.created, pod.name))
    return longest, [f"{len(waiting)} of its pods wait."] if len(waiting) > 1 else []


async def _coverage(reader: Reader, service: Service, pod: Pod) -> Coverage:
    if not pod.name:
        return await of_new_pods(reader, service, pod.namespace, pod.scheduler)
    found = await of_pod(reader, service, pod.scheduler, waiting=not (pod.node or pod.gated))
    is_quoted = f"({APP})" in pod.unschedulable
    return Coverage(True) if found.in_force is None and is_quoted else found


def _engine(settings: Settings, pod: Pod, records: list[Record], sees_nodes: bool) -> Engine:
    """One that has a say in this pod. Whether the real one has is judged apart."""
    daemons = settings.daemons
    if not settings.serves(pod.scheduler):
        daemons = daemons.model_copy(update={"schedulers": (*daemons.schedulers, pod.scheduler)})
    engine = Engine(settings.model_copy(update={"dry_run": False, "daemons": daemons}))
    now = time.time()
    for record in records:
        engine.apply(record, now, listed=True)
    if not sees_nodes:  # Those that the annotations name are taken to exist.
        for name in {
            n for _, lists in engine.node_lists(pod) for n in (*lists.forbid, *lists.avoid)
        }:
            engine.apply(read_node(wire.Node(wire.Metadata(name=name))), now, listed=True)
    engine.set_view(fresh=True, pod_version=0)
    return engine


def _text(report: Account) -> list[str]:
    title = f"Pod {report.pod}, of" if report.pod else "The next pod of"
    lines = [
        f"{title} {report.workload}" + (f", on node {report.bound_to}" if report.bound_to else "")
    ]
    if report.in_force is False:
        lines.append("None of this is enforced; the notes below say why.")
    rows = [
        (some(o.nodes), o.effect, o.rule, time_left(o.until), o.evidence) for o in report.objections
    ]
    if rows:
        lines += ["", *table(("NODES", "EFFECT", "RULE", "FOR", "EVIDENCE"), rows)]
    if report.events:
        happened = [(age(event.at), event.reason, event.message) for event in report.events]
        lines += ["", *table(("AGE", "EVENT", "MESSAGE"), happened)]
    lines.append("")
    if report.other_nodes:
        others = count(report.other_nodes, "other node" if rows else "node")
        lines.append(f"The extender has nothing against {others}.")
    return lines + report.notes
