"""Which failures of fsspec's file systems are tried again. Each has its own library, and none need be installed."""

from ingest.storage import retries

_UNREACHABLE = {
    "ClientConnectorError",  # aiohttp
    "ConnectError",  # httpx
    "ServiceRequestError",  # Azure
    "NoValidConnectionsError",  # paramiko
}
_BROKEN = {
    "ClientConnectionError",  # aiohttp
    "ClientPayloadError",
    "TimeoutException",  # httpx
    "NetworkError",
    "RemoteProtocolError",
    "ServiceResponseError",  # Azure
    "IncompleteReadError",
    "ProxyError",  # gcsfs, for the status 502
}


class Answered(Exception):
    """An HTTP status other than success."""

    def __init__(self, status: int, reason: str | None) -> None:
        super().__init__(f"the server answered {status} {reason or ''}".rstrip())
        self.status = status


class Hidden(Exception):
    """Carries its `__cause__` past a library that would retry it by rules of its own."""

    def __str__(self) -> str:
        return str(self.__cause__) or "the server stopped answering"


def status_of(error: BaseException) -> int | None:
    """The HTTP status of the answer that an error stands for."""
    if type(error) is OSError and str(error).startswith("Forbidden: "):  # This is how gcsfs reports one.
        return 403
    holders = error, getattr(error, "response", None)
    found = (getattr(holder, name, None) for holder in holders for name in ("status", "status_code"))
    is_from_gcsfs = type(error).__module__.startswith("gcsfs")
    return next(
        (each for each in found if isinstance(each, int)), getattr(error, "code", None) if is_from_gcsfs else None
    )


def is_dropped_connection(error: Exception) -> bool:
    """As paramiko and ftplib report one."""
    if type(error).__name__ == "SSHException":
        return True
    return isinstance(error, EOFError | ConnectionError | TimeoutError) or str(error) == "Socket is closed"


def attempts_for(error: Exception) -> int:
    if isinstance(error, Hidden) and isinstance(error.__cause__, Exception):
        error = error.__cause__
    classes = {each.__name__ for each in type(error).__mro__}
    if classes & _UNREACHABLE:
        return retries.FEW_ATTEMPTS
    if classes & _BROKEN:
        return retries.ATTEMPTS
    status = status_of(error)
    return retries.attempts_for_os_error(error) if status is None else retries.attempts_for_status(status)
