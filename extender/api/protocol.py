"""The extender protocol: request bytes in, reply bytes out."""

from collections.abc import Collection, Iterable
from functools import cached_property

import msgspec
import orjson
from msgspec import Raw, Struct, field

from extender.model import wire
from extender.model.pod import Pod, read_pod
from extender.policy.objection import MESSAGES, Objections
from extender.policy.offer import Offer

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


class _Victims(Struct, gc=False):
    go_pods: list[_Victim] | None = field(name="Pods", default=None)
    pods: list[_Victim] | None = None
    go_violations: int = field(name="NumPDBViolations", default=0)
    violations: int = field(name="numPDBViolations", default=0)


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

    def __init__(self, body: bytes) -> None:
        try:
            args = _decode_offering(body)
            self.pod = _pod_in(args)
        except _UNREADABLE as error:
            raise BadRequest(error) from None
        self._names = args.names if args.go_names == _ABSENT else args.go_names
        nodes = args.go_nodes or args.nodes
        self.full_nodes = self._names == _ABSENT
        if self.full_nodes and nodes is None:
            raise BadRequest("one of the keys `NodeNames` and `Nodes` is needed")
        self._nodes = (nodes and nodes.items) or []
        self.offer = Offer(self._read_names)
        if not self.full_nodes and bytes(memoryview(self._names)[:2]) != b'["':
            _ = self.offer.names  # Not as Go writes it, so have it checked.

    def _read_names(self) -> list[str]:
        try:
            if self.full_nodes:
                return [_decode_node(node).metadata.name for node in self._nodes]
            return _decode_names(self._names)
        except _UNREADABLE as error:
            raise BadRequest(
                f"in `{'Nodes' if self.full_nodes else 'NodeNames'}`: {error}"
            ) from None

    def filter_reply(self, refused: Objections) -> bytes:
        """With nothing to refuse, the nodes go back as the bytes they came in."""
        passed: Iterable[bytes | Raw]
        if self.full_nodes:
            nodes = self._nodes
            if refused:
                pairs = zip(nodes, self.offer.names, strict=True)
                nodes = [node for node, name in pairs if name not in refused]
            passed = (b'{"Nodes":{"items":[', b",".join(nodes), b"]}")
        elif refused:
            names = [name for name in self.offer.names if name not in refused]
            passed = (b'{"NodeNames":', orjson.dumps(names))
        else:
            passed = (b'{"NodeNames":', self._names)
        if not refused:
            return b"".join((*passed, b"}"))
        # Unresolvable, or the scheduler would look for victims on a node that we will refuse again.
        reasons = orjson.dumps({node: MESSAGES[why.rule] for node, why in refused.items()})
        return b"".join((*passed, b',"FailedAndUnresolvableNodes":', reasons, b"}"))


def prioritize_reply(scores: dict[str, int]) -> bytes:
    return orjson.dumps([{"Host": node, "Score": score} for node, score in scores.items()])


class PreemptRequest:
    def __init__(self, body: bytes) -> None:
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
        return msgspec.json.encode({"NodeNameToMetaVictims": candidates})
