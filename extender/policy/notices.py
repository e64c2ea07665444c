"""What the rules have to tell users. The controller turns these into Events."""

from collections import deque

from msgspec import Struct

from extender.model.workload import Reference


class Notice(Struct, frozen=True, gc=False):
    subject: Reference
    warning: bool
    reason: str
    message: str
    topic: str
    """Notices with the same subject, reason and topic share one Event."""


class Notices(deque[Notice]):
    def __init__(self) -> None:
        super().__init__(maxlen=4096)

    def warn(self, subject: Reference, reason: str, message: str, topic: str = "") -> None:
        self.append(Notice(subject, True, reason, message, topic))

    def tell(self, subject: Reference, reason: str, message: str, topic: str = "") -> None:
        self.append(Notice(subject, False, reason, message, topic))
