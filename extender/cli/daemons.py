"""`tabu-extender daemons`."""

import time
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import typer

from extender.cli.config import load_settings
from extender.cli.connection import connected
from extender.cli.daemons_text import as_text
from extender.cli.manifests import read_manifests
from extender.cli.selection import name_of
from extender.cli.terminal import (
    AllNamespaces,
    Failure,
    Format,
    Output,
    namespace_option,
    progress,
    run,
    show,
)
from extender.cluster.client import ApiError, Client
from extender.cluster.commands.daemon_reads import around, last_refusal
from extender.cluster.commands.dryrun import Manifest, propose
from extender.cluster.commands.snapshot import snapshot
from extender.cluster.kinds import DAEMONSETS, PODS
from extender.cluster.lease import published_settings
from extender.cluster.rights import Right, needing, to_list
from extender.model.daemonset import DaemonSet
from extender.model.reports import Daemons, Health, count, some
from extender.model.settings import Settings

_NO_SERVICE = "No extender's Lease was found, so the default settings are assumed."
_READING = "Reading the cluster"


@dataclass(frozen=True)
class _Asked:
    name: str | None
    namespace: str | None
    config: Path | None

    def covers(self, daemonset: DaemonSet) -> bool:
        known = daemonset.reference
        return self.name in (None, known.name) and self.namespace in (None, known.namespace)


@connected
def daemons(
    client: Client,
    name: Annotated[
        str | None, typer.Argument(metavar="[NAME]", help="Only this DaemonSet.")
    ] = None,
    filename: Annotated[
        list[Path] | None,
        typer.Option(
            "--filename", "-f", help="Predict for these files or directories; - is standard input."
        ),
    ] = None,
    namespace: Annotated[
        str | None, namespace_option("Only this namespace; with -f, that of manifests naming none.")
    ] = None,
    config: Annotated[
        Path | None, typer.Option(help="Judge by these settings, not the running extender's.")
    ] = None,
    check: Annotated[
        bool, typer.Option("--check", help="Exit 1 if a daemon pod is or would be stuck.")
    ] = False,
    _all: AllNamespaces = False,
    output: Output = Format.TABLE,
) -> None:
    """Say why DaemonSet pods are stuck, or would be. Changes nothing, and needs no extender."""
    report = run(_report(client, name, namespace, config, filename))
    show(report, output, lambda: as_text(report))
    if check and report.stuck:
        raise typer.Exit(1)


async def _report(
    client: Client,
    name: str | None,
    namespace: str | None,
    config: Path | None,
    paths: list[Path] | None,
) -> Daemons:
    asked = _Asked(None if name is None else name_of("daemonset", name), namespace, config)
    items, notes = await (_predicted(client, asked, paths) if paths else _live(client, asked))
    stuck = sum(health.stuck for health in items)
    return Daemons(predicted=bool(paths), stuck=stuck, items=items, notes=notes)


async def _settings(client: Client, asked: _Asked) -> tuple[Settings, list[str]]:
    if asked.config:
        return load_settings(asked.config), [f"Judged by the settings in {asked.config}."]
    published = await published_settings(client)
    return (published, []) if published else (Settings(), [_NO_SERVICE])


async def _live(client: Client, asked: _Asked) -> tuple[list[Health], list[str]]:
    async with client, needing(client, to_list()):
        settings, notes = await _settings(client, asked)
        with progress(_READING) as advance:
            if asked.name:
                engine, sample = await around(client, settings, advance, asked.covers)
            else:
                engine, sample = await snapshot(client, settings, advance), []
        chosen = sorted(filter(asked.covers, engine.daemonsets.values()), key=str)
        refusals = [await last_refusal(client, daemonset) for daemonset in chosen]
    if asked.name and not chosen:
        where = f"namespace {asked.namespace}" if asked.namespace else "any namespace"
        raise Failure(f"DaemonSet {asked.name!r} not found in {where}")
    if sample:
        notes.append(
            f"Only the pods of {count(len(sample), 'node')} were read, so every pod that would "
            "move is taken to have somewhere to go."
        )
    return list(map(engine.diagnosis(time.time()).health, chosen, refusals)), notes


async def _predicted(
    client: Client, asked: _Asked, paths: list[Path]
) -> tuple[list[Health], list[str]]:
    manifests = read_manifests(paths)
    given = _daemonsets_in(manifests, asked.name)
    async with client:
        default = asked.namespace or client.namespace
        # As when they are applied, the last of a name wins.
        wanted = {
            (m["metadata"].get("namespace") or default, m["metadata"]["name"]): m for m in given
        }
        # A dry run needs the same rights as the real thing.
        creates = [Right("create", kind, home) for home, _ in wanted for kind in (DAEMONSETS, PODS)]
        async with needing(client, [*to_list(), *creates]):
            settings, notes = await _settings(client, asked)
            with progress(_READING) as advance:
                engine = await snapshot(client, settings, advance)
            proposals, node = [], next(iter(engine.nodes), "none")
            for (home, name), manifest in wanted.items():
                try:
                    proposals.append(await propose(client, manifest, home, manifests, node))
                except ApiError as error:
                    raise ApiError(error.status, f"DaemonSet {home}/{name}: {error}") from None
    return engine.forecast(time.time()).of(proposals), [*notes, "Quota is judged for one pod only."]


def _daemonsets_in(manifests: list[Manifest], name: str | None) -> list[Manifest]:
    found = [manifest for manifest in manifests if manifest["kind"] == "DaemonSet"]
    if not found:
        raise Failure(f"the input holds no DaemonSet, in {count(len(manifests), 'object')}")
    if chosen := [one for one in found if name in (None, one["metadata"]["name"])]:
        return chosen
    names = some(one["metadata"]["name"] for one in found)
    raise Failure(f"the input holds no DaemonSet {name!r}, only {names}")
