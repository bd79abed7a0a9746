"""Every refusal, with its exit code, HTTP status and gRPC code."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import ClassVar


class HandvoxError(Exception):
    """A request that handvox refuses. The message names the cause and the cure."""

    code: ClassVar[str] = "internal"
    exit_code: ClassVar[int] = 1
    http_status: ClassVar[int] = 500
    grpc_status: ClassVar[str] = "INTERNAL"


class BadFrameError(HandvoxError, ValueError):
    """The frame is corrupt, truncated, or holds no metric depth."""

    code, exit_code, http_status, grpc_status = "bad_frame", 1, 400, "INVALID_ARGUMENT"


class BadCameraError(HandvoxError, ValueError):
    """The intrinsics are missing, malformed, or cannot belong to the frame."""

    code, exit_code, http_status, grpc_status = "bad_camera", 2, 400, "INVALID_ARGUMENT"


class BadOptionError(HandvoxError, ValueError):
    """An option or its value is unknown."""

    code, exit_code, http_status, grpc_status = "bad_option", 2, 400, "INVALID_ARGUMENT"


class BadDataError(HandvoxError, ValueError):
    """A data set's folder is incomplete, or one of its files is malformed."""

    code, exit_code, http_status, grpc_status = "bad_data", 2, 400, "INVALID_ARGUMENT"


class TooLargeError(HandvoxError, ValueError):
    """The frame is past the limit on pixels or bytes."""

    code, exit_code, http_status, grpc_status = "too_large", 1, 413, "OUT_OF_RANGE"


class UnauthorizedError(HandvoxError):
    """The API key is missing or wrong."""

    code, exit_code, http_status, grpc_status = "unauthorized", 3, 401, "UNAUTHENTICATED"


class ForbiddenError(HandvoxError):
    """A web page from an origin that the server does not allow."""

    code, exit_code, http_status, grpc_status = "forbidden", 3, 403, "PERMISSION_DENIED"


class TimedOutError(HandvoxError):
    """A deadline passed, or a peer was idle for too long."""

    code, exit_code, http_status, grpc_status = "timed_out", 3, 408, "DEADLINE_EXCEEDED"


class OverloadedError(HandvoxError):
    """The server has more work than it can do."""

    code, exit_code, http_status, grpc_status = "overloaded", 3, 503, "RESOURCE_EXHAUSTED"


class UnavailableError(HandvoxError):
    """The server cannot be reached or is not ready, or a backend or an extra is missing."""

    code, exit_code, http_status, grpc_status = "unavailable", 3, 503, "UNAVAILABLE"


class BadBundleError(HandvoxError):
    """A model's folder is incomplete, altered, or from a newer release."""

    code, exit_code, http_status, grpc_status = "bad_bundle", 3, 500, "FAILED_PRECONDITION"


def error_for(code: str, message: str) -> HandvoxError:
    """The error that a server reported, as the type that the library would have raised."""
    kinds = {kind.code: kind for kind in HandvoxError.__subclasses__()}
    return kinds.get(code, HandvoxError)(message)


@contextmanager
def needs_extra(extra: str, what: str = "this") -> Iterator[None]:
    try:
        yield
    except ImportError as error:
        raise UnavailableError(
            f"{what} needs the {extra} extra ({error}); in handvox's folder, run: pip install '.[{extra}]'"
        ) from None
