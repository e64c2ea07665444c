"""The extender protocol: request bytes in, reply bytes out."""

from collections.abc import Collection, Iterator
from functools import cached_property
from typing import Annotated, TypeVar

import msgspec
import orjson
from msgspec import Meta, Raw, Struct, field

from extender.api.limits import MAX_NODES, check_nodes, check_values
from extender.api.namelist import NameList
from extender.cluster.decoding import decode
from extender.model import wire
from extender.model.candidates import Candidates
from extender.model.objection import MESSAGES, Objections
from extender.model.pod import Pod, read_pod

Body = bytes | bytearray
Reply = bytes | Iterator[bytes]

_NODES_A_PIECE = 16
_ABSENT = Raw(b"null")


class BadRequest(Exception):
    pass


class _Envelope(Struct, gc=False):
    """Each key in Go's case, as the scheduler sends it, and as people type it."""

    go_pod: wire.Pod | None = field(name="Pod", default=None)
    pod: wire.Pod | None = None


class _NodeList(Struct, gc=False):
    items: list[Raw] | None = None


class _Filtering(_Envelope):
    go_names: Raw = field(name="NodeNames", default=_ABSENT)
    names: Raw = field(name="nodeNames", default=_ABSENT)
    go_nodes: _NodeList | None = field(name="Nodes", default=None)
    nodes: _NodeList | None = None


class _Victim(wire.Object, frozen=True):
    go_uid: str = field(name="UID", default="")
    uid: str = ""


_Count = Annotated[int, Meta(ge=0, lt=2**31)]


class _Victims(Struct, gc=False):
    go_pods: list[_Victim] | None = field(name="Pods", default=None)
    pods: list[_Victim] | None = None
    go_violations: _Count = field(name="NumPDBViolations", default=0)
    violations: _Count = field(name="numPDBViolations", default=0)


_VictimsByNode = dict[str, _Victims] | None


class _Preemption(_Envelope):
    go_meta: _VictimsByNode = field(name="NodeNameToMetaVictims", default=None)
    meta: _VictimsByNode = field(name="nodeNameToMetaVictims", default=None)
    go_full: _VictimsByNode = field(name="NodeNameToVictims", default=None)
    full: _VictimsByNode = field(name="nodeNameToVictims", default=None)


class _Name(Struct, gc=False):
    name: str


class _NamedNode(Struct, gc=False):
    metadata: _Name


_FILTERING = msgspec.json.Decoder(_Filtering)
_PREEMPTION = msgspec.json.Decoder(_Preemption)
_decode_names = msgspec.json.Decoder(list[str]).decode
_decode_node = msgspec.json.Decoder(_NamedNode).decode

# Too deep a nesting, a bad quantity and a number beyond 64 bits, besides plain bad JSON.
_UNREADABLE = (ValueError, RecursionError, OverflowError)


Args = TypeVar("Args", bound=_Envelope)


def _open(body: Body, decoder: msgspec.json.Decoder[Args]) -> tuple[Args, Pod]:
    try:
        check_values(body)
        args = decode(body, decoder)
        if (pod := args.go_pod or args.pod) is None:
            raise ValueError("the key `Pod` is missing")
        return args, read_pod(pod)
    except _UNREADABLE as error:
        raise BadRequest(error) from None


class NodesRequest:
    """The body of `/filter` and of `/prioritize`."""

    def __init__(self, body: Body) -> None:
        args, self.pod = _open(body, _FILTERING)
        names = args.names if args.go_names == _ABSENT else args.go_names
        nodes = args.go_nodes or args.nodes
        self.candidates: Candidates
        self.full_nodes = names == _ABSENT
        if not self.full_nodes:
            self.candidates = NameList(names, lambda: _read_names(names))
            if len(names) > 4 * MAX_NODES:
                check_nodes(bytes(names).count(b",") + 1)
            if bytes(memoryview(names)[:2]) != b'["':
                _ = self.candidates.names  # Not as Go writes it, so have it checked.
        elif nodes:
            self._nodes = items = nodes.items or []
            check_nodes(len(items))
            self.candidates = Candidates(lambda: _read_names_of(items))
        else:
            raise BadRequest("one of the keys `NodeNames` and `Nodes` is needed")

    def filter_reply(self, refused: Objections) -> Reply:
        """The nodes that pass go back as the bytes they came in."""
        ending = b"}"
        if refused:
            # Unresolvable, or the scheduler would seek victims on a node that we will refuse again.
            reasons = {node: MESSAGES[objection.cause] for node, objection in refused.items()}
            ending = b',"FailedAndUnresolvableNodes":%b}' % orjson.dumps(reasons)
        if isinstance(self.candidates, NameList):
            return b"".join((b'{"NodeNames":', self.candidates.without(refused.keys()), ending))
        nodes = self._nodes
        if refused:
            pairs = zip(nodes, self.candidates.names, strict=True)
            nodes = [node for node, name in pairs if name not in refused]
        return _in_pieces(nodes, ending)


def _in_pieces(nodes: list[Raw], ending: bytes) -> Iterator[bytes]:
    """Full Nodes run to megabytes, and a fresh buffer of that size costs more than the rest."""
    yield b'{"Nodes":{"items":['
    for start in range(0, len(nodes), _NODES_A_PIECE):
        yield (b"," if start else b"") + b",".join(nodes[start : start + _NODES_A_PIECE])
    yield b"]}" + ending


def _read_names(names: Raw) -> list[str]:
    try:
        return _decode_names(names)
    except _UNREADABLE as error:
        raise BadRequest(f"in `NodeNames`: {error}") from None


def _read_names_of(nodes: list[Raw]) -> list[str]:
    try:
        return [_decode_node(node).metadata.name for node in nodes]
    except _UNREADABLE as error:
        raise BadRequest(f"in `Nodes`: {error}") from None


class _Score(Struct, gc=False, rename="pascal"):
    host: str
    score: int


def prioritize_reply(scores: dict[str, int]) -> bytes:
    # Structs, since they are built and encoded in half the time of as many dicts.
    return msgspec.json.encode(list(map(_Score, scores, scores.values())))


class PreemptRequest:
    def __init__(self, body: Body) -> None:
        args, self.pod = _open(body, _PREEMPTION)
        given = [c for c in (args.go_meta, args.meta, args.go_full, args.full) if c is not None]
        if not given:
            raise BadRequest("one of `NodeNameToMetaVictims` and `NodeNameToVictims` is needed")
        self._candidates = max(given, key=len)
        check_nodes(len(self._candidates))

    @cached_property
    def victims(self) -> dict[str, list[str]]:
        """UIDs by node. A node with no victims is an error to the scheduler, so it is left out."""
        return {
            node: [pod.go_uid or pod.uid or pod.metadata.uid for pod in pods]
            for node, victims in self._candidates.items()
            if (pods := victims.go_pods or victims.pods)
        }

    def reply(self, kept: Collection[str]) -> bytes:
        candidates = {
            node: {
                "Pods": [{"UID": uid} for uid in self.victims[node]],
                "NumPDBViolations": self._candidates[node].go_violations
                or self._candidates[node].violations,
            }
            for node in kept
        }
        return orjson.dumps({"NodeNameToMetaVictims": candidates})
