"""The extender protocol: request bytes in, reply bytes out."""

from collections.abc import Collection, Iterator
from functools import cached_property
from typing import Annotated

import msgspec
import orjson
from msgspec import Meta, Raw, Struct, field

from extender.api.namelist import NameList
from extender.model import wire
from extender.model.pod import Pod, read_pod
from extender.policy.objection import MESSAGES, Objections
from extender.policy.offer import Offer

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


class _Offering(_Envelope):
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


_Candidates = dict[str, _Victims] | None


class _Preemption(_Envelope):
    go_meta: _Candidates = field(name="NodeNameToMetaVictims", default=None)
    meta: _Candidates = field(name="nodeNameToMetaVictims", default=None)
    go_full: _Candidates = field(name="NodeNameToVictims", default=None)
    full: _Candidates = field(name="nodeNameToVictims", default=None)


class _Name(Struct, gc=False):
    name: str


class _NamedNode(Struct, gc=False):
    metadata: _Name


_decode_offering = msgspec.json.Decoder(_Offering).decode
_decode_preemption = msgspec.json.Decoder(_Preemption).decode
_decode_names = msgspec.json.Decoder(list[str]).decode
_decode_node = msgspec.json.Decoder(_NamedNode).decode

# Too deep a nesting, a bad quantity and a number beyond 64 bits, besides plain bad JSON.
_UNREADABLE = (ValueError, RecursionError, OverflowError)


def _pod_in(envelope: _Envelope) -> Pod:
    if (pod := envelope.go_pod or envelope.pod) is None:
        raise ValueError("the key `Pod` is missing")
    return read_pod(pod)


class OfferRequest:
    """The body of `/filter` and of `/prioritize`."""

    def __init__(self, body: Body) -> None:
        try:
            args = _decode_offering(body)
            self.pod = _pod_in(args)
        except _UNREADABLE as error:
            raise BadRequest(error) from None
        names = args.names if args.go_names == _ABSENT else args.go_names
        nodes = args.go_nodes or args.nodes
        self.offer: Offer
        self.full_nodes = names == _ABSENT
        if not self.full_nodes:
            self.offer = NameList(names, lambda: _read_names(names))
            if bytes(memoryview(names)[:2]) != b'["':
                _ = self.offer.names  # Not as Go writes it, so have it checked.
        elif nodes:
            self._nodes = items = nodes.items or []
            self.offer = Offer(lambda: _read_names_of(items))
        else:
            raise BadRequest("one of the keys `NodeNames` and `Nodes` is needed")

    def filter_reply(self, refused: Objections) -> Reply:
        """The nodes that pass go back as the bytes they came in."""
        ending = b"}"
        if refused:
            # Unresolvable, or the scheduler would seek victims on a node that we will refuse again.
            reasons = {node: MESSAGES[objection.rule] for node, objection in refused.items()}
            ending = b',"FailedAndUnresolvableNodes":%b}' % orjson.dumps(reasons)
        if isinstance(self.offer, NameList):
            return b"".join((b'{"NodeNames":', self.offer.without(refused.keys()), ending))
        nodes = self._nodes
        if refused:
            pairs = zip(nodes, self.offer.names, strict=True)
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
        try:
            args = _decode_preemption(body)
            self.pod = _pod_in(args)
        except _UNREADABLE as error:
            raise BadRequest(error) from None
        given = [c for c in (args.go_meta, args.meta, args.go_full, args.full) if c is not None]
        if not given:
            raise BadRequest("one of `NodeNameToMetaVictims` and `NodeNameToVictims` is needed")
        self._candidates = max(given, key=len)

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
