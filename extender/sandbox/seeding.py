"""Large clusters, written straight into etcd: the API server would take minutes."""

import base64
import itertools
import uuid
from collections.abc import Iterable

import orjson
import urllib3

from extender.sandbox.api import Object, path_of
from extender.sandbox.plane import ControlPlane
from extender.sandbox.processes import stop
from extender.sandbox.programs import SandboxError

_PER_TRANSACTION = 100


def seed(plane: ControlPlane, items: Iterable[Object]) -> None:
    """The API server is stopped meanwhile. It reads JSON from etcd as well as its own protobuf."""
    stop(plane.running["kube-apiserver"])
    puts = map(_put, items)
    while batch := list(itertools.islice(puts, _PER_TRANSACTION)):
        response = urllib3.request(
            "POST",
            f"{plane.etcd_url}/v3/kv/txn",
            body=orjson.dumps({"success": batch}),
            timeout=120,
        )
        if response.status != 200:
            raise SandboxError(f"etcd refused a write: {response.data.decode()}")
    plane.start_api_server()


def _put(item: Object) -> Object:
    metadata = item["metadata"]
    metadata.setdefault("uid", str(uuid.uuid4()))
    metadata.setdefault("creationTimestamp", "2025-01-01T00:00:00Z")
    plural = "minions" if item["kind"] == "Node" else path_of(item, named=False).rpartition("/")[2]
    key = "/".join(filter(None, ("/registry", plural, metadata.get("namespace"), metadata["name"])))
    pair = {"key": key.encode(), "value": orjson.dumps(item)}
    return {"requestPut": {name: base64.b64encode(raw).decode() for name, raw in pair.items()}}
