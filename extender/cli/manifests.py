"""Manifests as they come: YAML or JSON, several documents, Lists, from a file or a pipe."""

import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from extender.cli.terminal import Failure, yaml_problem
from extender.cluster.dryrun import Manifest

MAX_BYTES = 32 * 2**20
MAX_DEPTH = 100
MAX_ALIASED_BYTES = 4 * 2**20


class _Loader(yaml.CSafeLoader):
    pass


# JSON has no dates, no bytes, and no `=` such as some CRDs list in an enum.
for _tag in ("timestamp", "value", "binary"):
    _Loader.add_constructor(f"tag:yaml.org,2002:{_tag}", lambda _, node: node.value)


def read_manifests(path: Path) -> list[Manifest]:
    source = "standard input" if str(path) == "-" else str(path)
    try:
        with sys.stdin.buffer if str(path) == "-" else path.open("rb") as file:
            text = file.read(MAX_BYTES + 1)
        if len(text) > MAX_BYTES:
            raise ValueError(f"larger than {MAX_BYTES >> 20} MiB")
        return list(_objects(_documents(text)))
    except OSError as error:
        raise Failure(f"{source}: {error.strerror}") from None
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise Failure(f"{source}: {yaml_problem(error)}") from None


def _documents(text: bytes) -> list[Any]:
    try:
        return [json.loads(text)]  # Not all JSON is YAML to libyaml: an escaped emoji is not.
    except ValueError:
        _check_shape(text)
        return list(yaml.load_all(text, _Loader))


def _check_shape(text: bytes) -> None:
    """libyaml builds by recursion in C, and aliases can multiply a small file without end."""
    sizes: dict[str | None, int] = {}
    opened: list[tuple[str | None, int]] = []
    size = aliased = 0
    for event in yaml.parse(text, _Loader):
        if isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, size))
            size += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, start = opened.pop()
            sizes[anchor] = size - start
        elif isinstance(event, yaml.ScalarEvent):
            sizes[event.anchor] = len(event.value) + 1
            size += sizes[event.anchor]
        elif isinstance(event, yaml.AliasEvent):
            # An anchor that is still open contains itself.
            inside = any(anchor == event.anchor for anchor, _ in opened)
            copied = MAX_ALIASED_BYTES + 1 if inside else sizes.get(event.anchor, 0)
            size, aliased = size + copied, aliased + copied
        if len(opened) > MAX_DEPTH:
            raise ValueError(f"nested more than {MAX_DEPTH} deep")
        if aliased > MAX_ALIASED_BYTES:
            raise ValueError(f"its aliases expand to more than {MAX_ALIASED_BYTES >> 20} MiB")


def _objects(documents: list[Any], kind: str = "") -> Iterator[Manifest]:
    for document in documents:
        if isinstance(document, list):
            yield from _objects(document)
        elif isinstance(document, dict) and (own := str(document.get("kind") or kind)):
            metadata = document.get("metadata")
            if own != "DaemonSet" and own.strip().lower() == "daemonset":
                raise ValueError(f"kind {own!r} must be spelled DaemonSet")
            if own.endswith("List") and isinstance(document.get("items"), list):
                # The items of a DaemonSetList from the API do not repeat their kind.
                yield from _objects(document["items"], own.removesuffix("List"))
            elif isinstance(metadata, dict) and isinstance(metadata.get("name"), str):
                yield document | {"kind": own}
            elif own == "DaemonSet":
                raise ValueError("a DaemonSet has no metadata.name")
