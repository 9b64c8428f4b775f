"""What the package raises. Code that fails or runs out of time gives a result, and raises nothing."""

from typing import Any

from .results import Problem, Result


class SandqError(Exception):
    pass


class ConfigError(SandqError, ValueError):
    """A setting is wrong."""


class ConnectionFailed(SandqError, ConnectionError):
    """Kafka or the local worker cannot be used. A job that was waiting may still run."""


class AuthenticationFailed(ConnectionFailed):
    """Kafka refused the user, the password or the token."""


class ClientClosed(SandqError):
    pass


class BatchSuperseded(SandqError):
    """Another client has begun to send the batch, so the rest of a `map` was not sent or not recorded."""


class TransferFailed(SandqError):
    """A download cannot give the right bytes."""


_by_code: dict[str, type["JobError"]] = {}


class JobError(SandqError):
    """This class itself is raised when a call needs the data of a job that was cancelled or expired."""

    def __init__(self, result: Result) -> None:
        super().__init__(result)
        problem = result.error or Problem({"code": result.status, "message": f"{result.op} was not done"})
        self.result = result
        self.code = problem.code
        self.message = problem.message
        self.retryable = problem.retryable
        self.field = problem.field
        self.details: dict[str, Any] = problem.details or {}

    def __init_subclass__(cls, codes: str = "") -> None:
        _by_code.update(dict.fromkeys(codes.split(), cls))

    def __str__(self) -> str:
        return f"{self.code}: {self.message}"


class Rejected(JobError):
    """The status `rejected`: the job cannot be done as asked."""


class ServiceError(JobError):
    """The status `error`: sandq or its surroundings failed, not the code."""


class InvalidJob(Rejected, codes="invalid_job invalid_json unsupported_version"): ...


class UnknownLanguage(Rejected, codes="unknown_language"): ...


class LanguageUnavailable(Rejected, codes="language_unavailable"): ...


class NotAllowed(Rejected, codes="not_allowed"): ...


class LimitExceeded(Rejected, codes="limit_exceeded"): ...


class TooLarge(Rejected, codes="too_large"): ...


class NotFound(Rejected, codes="not_found"): ...


class AlreadyExists(Rejected, codes="already_exists"): ...


class ReadOnly(Rejected, codes="read_only"): ...


class NoSpace(Rejected, codes="no_space"): ...


class ScopeBound(Rejected, codes="scope_bound"): ...


class SessionNotFound(Rejected, codes="session_not_found"): ...


class SessionConflict(Rejected, codes="session_conflict"): ...


class SessionExpired(Rejected, codes="session_expired"): ...


class SessionClosed(Rejected, codes="session_closed"): ...


class SessionLost(ServiceError, codes="session_lost"): ...


class WorkerLost(ServiceError, codes="worker_lost"): ...


class NoCapacity(ServiceError, codes="no_capacity"): ...


class ImageUnavailable(ServiceError, codes="image_unavailable"): ...


class FetchFailed(ServiceError, codes="fetch_failed"): ...


class CheckerFailed(ServiceError, codes="checker_failed"): ...


class RecordDeleted(ServiceError, codes="record_deleted"): ...


def error_in(result: Result) -> JobError | None:
    general = {"rejected": Rejected, "error": ServiceError}.get(result.status)
    if not general:
        return None
    special = _by_code.get(result.error.code if result.error else "", general)
    return (special if issubclass(special, general) else general)(result)
