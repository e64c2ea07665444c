"""What can go wrong between this program and the API server."""

import msgspec

from extender.model import wire


class ClusterError(Exception):
    """Something about the cluster that the user must mend. The message is one line."""

    status = 0
    """The API server's; 0 if no answer came."""


class ApiError(ClusterError):
    def __init__(
        self, status: int, message: str, causes: tuple[str, ...] = (), retry_after: float = 0
    ) -> None:
        super().__init__(message)
        self.status = status
        self.causes = causes
        self.retry_after = retry_after
        """Seconds, if the server asked for a pause."""


class _Cause(wire.Fields, frozen=True):
    reason: str = ""


class _Details(wire.Fields, frozen=True):
    causes: tuple[_Cause, ...] = ()
    retry_after_seconds: int = 0


class _Status(wire.Fields, frozen=True):
    code: int = 0
    message: str = ""
    details: _Details = _Details()


def read_status(body: bytes | msgspec.Raw, code: int = 0, retry_after: str = "") -> ApiError:
    try:
        status = msgspec.json.decode(body, type=_Status)
    except ValueError:
        status = _Status()
    code = code or status.code
    message = status.message or f"HTTP status {code}"
    if code == 401:
        message = "the API server does not accept these credentials (401 Unauthorized)"
    causes = tuple(cause.reason for cause in status.details.causes)
    pause = float(retry_after) if retry_after.isdecimal() else status.details.retry_after_seconds
    return ApiError(code, message, causes, pause)
