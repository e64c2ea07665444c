"""Hands objects to a feed. One that cannot be read is left out, and the others are not."""

from typing import Generic

from extender.cluster.decoding import Identity, Unreadable
from extender.cluster.kinds import Feed, Shape


class Intake(Generic[Shape]):
    def __init__(self, feed: Feed[Shape]) -> None:
        self._feed = feed
        self.skipped = 0
        """Versions of objects that were left out."""
        self._left_out: set[str] = set()

    def __len__(self) -> int:
        return len(self._feed.keys) + len(self._left_out)

    def known(self) -> set[str]:
        return {*self._feed.keys, *self._left_out}

    def put(self, item: Shape, now: float, at_start: bool = False) -> str:
        """Returns the object's key."""
        try:
            key = self._feed.put(item, now, at_start)
        except Exception as error:  # Whatever an odd object trips over must not end the process.
            return self.skip(Unreadable(item.metadata, error), now)
        if self._left_out:
            self._left_out.discard(key)
        return key

    def skip(self, unreadable: Unreadable, now: float) -> str:
        """What was known of the object is dropped, since nothing would keep it true."""
        identity = unreadable.identity
        key = self._feed.kind.key(identity.namespace, identity.name, identity.uid)
        self.skipped += 1
        if key not in self._left_out:
            unreadable.report(self._feed.kind.name)
        self.drop(key, now)
        self._left_out.add(key)
        return key

    def drop(self, key: str, now: float) -> None:
        self._left_out.discard(key)
        try:
            if key in self._feed.keys:
                self._feed.drop(key, now)
        except Exception as error:
            Unreadable(Identity(name=key), error).report(self._feed.kind.name)
