"""Leader election on a Lease.

No replica trusts another's clock. A leader stops writing two thirds of the duration after it
*began* its last renewal; the others wait the whole duration from when they *saw* that renewal.
"""

import asyncio
import logging
import secrets
import socket
import time
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

from pydantic import ValidationError

from extender.cluster.client import ApiError, Client, ClusterError
from extender.cluster.clock import Clock
from extender.cluster.kinds import LEASES
from extender.model.names import APP, APP_LABEL, SETTINGS
from extender.model.settings import Settings

log = logging.getLogger(__name__)

_SKEW = 60
"""A command judges the Lease by the user's clock, which may be off."""


class Lease:
    def __init__(self, client: Client, settings: Settings, clock: Clock = time) -> None:
        self._client = client
        self._clock = clock
        self._namespace = settings.cluster.lease_namespace
        self._path = LEASES.path(self._namespace, APP)
        self._duration = settings.cluster.lease_duration
        self._published = settings.model_dump_json(by_alias=True)
        self._dry_run = settings.dry_run
        self._identity = f"{socket.gethostname()}_{secrets.token_hex(4)}"
        self._leading_until = 0.0
        self._seen = ("", 0.0)
        """The Lease's version, and when we first saw it."""

    @property
    def leading(self) -> bool:
        return self._clock.monotonic() < self._leading_until

    @property
    def write_timeout(self) -> float:
        """A write begun while leading has ended, one way or the other, before a rival starts."""
        return self._duration / 3

    async def run(self, stale_for: Callable[[], float]) -> None:
        led = False
        while True:
            # A replica that stays stale could do nothing with the Lease but keep it from others.
            fit = stale_for() < self._duration
            try:
                if fit:
                    await self._contend()
            except ClusterError as error:
                if error.status != 409:
                    log.warning("cannot reach the Lease", extra={"error": error})
            if led != self.leading:
                led = self.leading
                log.info("leading" if led else "no longer leading", extra={"as": self._identity})
            await asyncio.sleep(self._duration / 7.5 if fit else 0.1)

    async def release(self) -> None:
        """Call only once nothing else is writing."""
        self._leading_until = 0.0
        try:
            lease = await self._client.get(self._path, timeout=2)
            if lease["spec"].get("holderIdentity") == self._identity:
                lease["spec"]["holderIdentity"] = ""
                await self._client.request("PUT", self._path, None, lease, timeout=2)
        except ClusterError as error:
            log.warning("cannot release the Lease", extra={"error": error})

    async def _contend(self) -> None:
        began = self._clock.monotonic()
        lease: dict[str, Any]
        try:
            lease = await self._client.get(self._path, timeout=self.write_timeout)
            method, path = "PUT", self._path
        except ApiError as error:
            if error.status != 404:
                raise
            lease = {"metadata": {"name": APP}, "spec": {}}
            method, path = "POST", LEASES.path(self._namespace)
        if self._is_taken(lease):
            self._leading_until = 0.0
            return

        metadata, spec = lease["metadata"], lease["spec"]
        stamp = datetime.fromtimestamp(self._clock.time(), UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
        if spec.get("holderIdentity") != self._identity:
            spec.update(acquireTime=stamp, leaseTransitions=spec.get("leaseTransitions", -1) + 1)
        spec.update(
            holderIdentity=self._identity,
            renewTime=stamp,
            leaseDurationSeconds=round(self._duration),
        )
        # Published so that the commands, which have only a kubeconfig, judge as the service does.
        metadata.setdefault("labels", {})[APP_LABEL] = APP
        metadata.setdefault("annotations", {})[SETTINGS] = self._published
        await self._client.request(method, path, None, lease, timeout=self.write_timeout)
        self._leading_until = began + self._duration * 2 / 3
        self._seen = ("", 0.0)

    def _is_taken(self, lease: dict[str, Any]) -> bool:
        now = self._clock.monotonic()
        version, spec = lease["metadata"].get("resourceVersion"), lease["spec"]
        if version is None:
            # Deleted by hand: whoever we last saw holding it may still think that it leads.
            return bool(self._seen[0]) and now < self._seen[1] + self._duration
        if spec.get("holderIdentity") in (None, "", self._identity):
            return False
        # A dry run writes only Events, and must never keep the Lease from a replica that acts.
        if _is_dry_run(lease) and not self._dry_run:
            return False
        if version != self._seen[0]:
            self._seen = (version, now)
        return bool(now < self._seen[1] + (spec.get("leaseDurationSeconds") or self._duration))


async def find_lease(client: Client) -> dict[str, Any] | None:
    """That of the installation, wherever it is. Raises if Leases cannot be listed."""
    found = await client.get(LEASES.path(), {"labelSelector": f"{APP_LABEL}={APP}"})
    leases: list[dict[str, Any]] = found["items"] or []
    return max(leases, key=_standing, default=None)


def _standing(lease: dict[str, Any]) -> tuple[bool, bool, bool, str]:
    """Someone's dry run, or a tenant's own copy, must not pass for the one that acts."""
    is_guarded = lease["metadata"]["namespace"] == "kube-system"
    return is_held(lease), not _is_dry_run(lease), is_guarded, lease["spec"].get("renewTime", "")


def is_held(lease: dict[str, Any]) -> bool:
    spec = lease["spec"]
    renewed = datetime.fromisoformat(spec.get("renewTime", "1970-01-01T00:00Z")).timestamp()
    lapses = renewed + spec.get("leaseDurationSeconds", 0) + _SKEW
    return bool(spec.get("holderIdentity")) and time.time() <= lapses


def _is_dry_run(lease: dict[str, Any]) -> bool:
    """Not by `settings_in`, which cannot read the settings of a later release."""
    return '"dryRun":true' in lease["metadata"].get("annotations", {}).get(SETTINGS, "")


def settings_in(lease: dict[str, Any]) -> Settings | None:
    published = lease["metadata"].get("annotations", {}).get(SETTINGS, "")
    try:
        return Settings.model_validate_json(published)
    except ValidationError:
        return None


async def published_settings(client: Client) -> Settings | None:
    """The settings of the running service, if there is one and we may see its Lease."""
    try:
        lease = await find_lease(client)
        return settings_in(lease) if lease else None
    except ApiError as error:
        if error.status == 403:
            return None
        raise
