"""Manifests as they come: YAML or JSON, several documents, Lists; files, directories or a pipe."""

import re
import sys
import unicodedata
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec

from extender.cli.documents import read_documents
from extender.cli.terminal import Failure
from extender.cluster.commands.dryrun import Manifest

MAX_BYTES = 32 * 2**20
SUFFIXES = (".json", ".yaml", ".yml")

_STDIN = Path("-")
# The kinds that bear on a prediction. Others are passed along unchecked.
_KINDS = {
    kind.lower(): kind
    for kind in ("DaemonSet", "Namespace", "PriorityClass", "RuntimeClass", "ServiceAccount")
}


class _Metadata(msgspec.Struct):
    name: str
    namespace: str | None = None
    annotations: dict[str, str | None] | None = None


class _Checked(msgspec.Struct, rename="camel"):
    """The fields that are read here, where no API server will refuse a mistake in them."""

    metadata: _Metadata
    value: Annotated[int, msgspec.Meta(ge=-(2**31), lt=2**31)] | None = None
    global_default: bool | None = None
    preemption_policy: Literal["PreemptLowerPriority", "Never"] | None = None


def read_manifests(paths: Iterable[Path]) -> list[Manifest]:
    """In order. As with kubectl, a directory means its files and not its subdirectories."""
    manifests: list[Manifest] = []
    room = MAX_BYTES
    for path in dict.fromkeys(file for given in paths for file in _files(given)):
        source = "standard input" if path == _STDIN else path
        try:
            with sys.stdin.buffer if path == _STDIN else path.open("rb") as file:
                text = file.read(room + 1)
            if (room := room - len(text)) < 0:
                raise ValueError(f"the input is larger than {MAX_BYTES >> 20} MiB")
            manifests += _objects(read_documents(text))
        except OSError as error:
            raise Failure(f"{source}: {error.strerror}") from None
        except ValueError as error:
            raise Failure(f"{source}: {error}") from None
    return manifests


def _files(path: Path) -> list[Path]:
    try:
        if "," in str(path) and not path.exists():
            return [file for part in str(path).split(",") if part for file in _files(Path(part))]
        if path == _STDIN or not path.is_dir():
            return [path]
        files = [f for f in sorted(path.iterdir()) if f.suffix in SUFFIXES and not f.is_dir()]
    except OSError as error:
        raise Failure(f"{path}: {error.strerror}") from None
    if not files:
        raise Failure(f"{path}: holds no file that ends in {', '.join(SUFFIXES)}")
    return files


def _objects(documents: list[Any], kind: str = "") -> Iterator[Manifest]:
    for document in documents:
        if isinstance(document, list):
            yield from _objects(document)
        elif isinstance(document, dict):
            own, metadata = str(document.get("kind") or kind), document.get("metadata")
            if isinstance(document.get("items"), list):
                # The items of a DaemonSetList from the API do not repeat their kind.
                yield from _objects(document["items"], own.removesuffix("List"))
                continue
            name = metadata.get("name") if isinstance(metadata, dict) else None
            _check(document, own, name)
            if own and isinstance(name, str):
                yield document | {"kind": own}


def _check(document: Manifest, kind: str, name: object) -> None:
    if name and not kind:
        raise ValueError(f"{name!r} has no `kind`")
    if meant := _KINDS.get(re.sub("[^a-z]", "", unicodedata.normalize("NFKC", kind).lower())):
        if kind != meant:
            raise ValueError(f"kind {kind!r} must be spelled {meant}")
        if name in (None, ""):
            raise ValueError(f"a {kind} has no metadata.name")
        try:
            msgspec.convert(document, _Checked)
        except msgspec.ValidationError as error:
            raise ValueError(f"{kind} {name}: {error}") from None
