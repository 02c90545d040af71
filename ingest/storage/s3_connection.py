"""The S3 client that s3fs makes from the user's options, and making it anew when its credentials have been renewed."""

import contextlib
import socket
import threading
from typing import Any

import aiobotocore.config
import aiobotocore.session
import botocore.credentials
import botocore.exceptions
import s3fs
from fsspec.asyn import sync

from ingest.storage import retries
from ingest.storage.aws_environment import newest_keys
from ingest.storage.options import Options

_CONNECTIONS = 128


class Connection:
    """botocore reads the files of credentials, or runs a `credential_process` with no expiry, once for a client."""

    def __init__(self, options: Options, has_environment_keys: bool) -> None:
        self._options, self.has_environment_keys = dict(options), has_environment_keys
        self._renewing = threading.Lock()
        self.system = _system(options)

    @property
    def can_be_renewed(self) -> bool:
        """Credentials that the user wrote into the options are the only ones that may be used."""
        is_given = any(map(self._options.get, ("key", "username", "anon", "session")))
        is_given |= "aws_access_key_id" in (self._options.get("client_kwargs") or ())
        return self.has_environment_keys or not is_given

    @property
    def max_attempts(self) -> int | None:
        """The user's setting, from the options or else from AWS's own variables and files."""
        given = (self._options.get("config_kwargs") or {}).get("retries") or {}
        if "total_max_attempts" in given:
            return given["total_max_attempts"]
        if "max_attempts" in given:
            return given["max_attempts"] + 1  # In this one place, botocore does not count the first attempt.
        with contextlib.suppress(botocore.exceptions.BotoCoreError):
            return self.system.session and self.system.session.get_config_variable("max_attempts")
        return None

    def renew(self, refused: Any, has_expired: bool) -> bool:
        """Look for other credentials than those of the file system `refused`, and say whether there are any now."""
        with self._renewing:
            if self.system is refused and self.has_environment_keys:
                # A program may set the variables for another account, so keys that still work are never swapped.
                if has_expired and (keys := newest_keys()) and not keys.items() <= self._options.items():
                    self._options |= {"token": None} | keys
                    self.system = _system(self._options)
            elif self.system is refused and self.can_be_renewed and sync(refused.loop, _is_stale, refused, has_expired):
                self.system = _system(self._options)
            return self.system is not refused


async def _is_stale(system: Any, has_expired: bool) -> bool:
    """Whether a new client may get other credentials than this one has."""
    try:
        old = await system.session.get_credentials()
        if isinstance(old, botocore.credentials.RefreshableCredentials):
            # Those of a role renew themselves, but with credentials for the role's source that were read only once.
            return has_expired
        new = await aiobotocore.session.AioSession(**system.kwargs).get_credentials()
        return new is not None and (
            old is None or await old.get_frozen_credentials() != await new.get_frozen_credentials()
        )
    except Exception:
        return has_expired  # The file may be half written. A new client reads it again, and reports what is wrong.


def _system(options: Options) -> Any:
    config = {"max_pool_connections": _CONNECTIONS, "read_timeout": retries.STALL_SECONDS}
    config |= options.get("config_kwargs") or {}
    given: Any = config.get("retries") or {}
    # The retries are ours, so that they are counted, cover the body too, and end when a stream is closed.
    own: dict[str, Any] = {"retries": {"total_max_attempts": 1} | ({"mode": given["mode"]} if "mode" in given else {})}
    if hasattr(socket, "TCP_USER_TIMEOUT") and not config.keys() & {"connector_args", "http_session_cls"}:
        with contextlib.suppress(botocore.exceptions.ParamValidationError):  # An old aiobotocore lacks this argument.
            aiobotocore.config.AioConfig(connector_args={"socket_factory": _watchful_socket})
            own["connector_args"] = {"socket_factory": _watchful_socket}
    return s3fs.S3FileSystem(**{**options, "config_kwargs": config | own, "skip_instance_cache": True})


def _watchful_socket(address: tuple[Any, ...]) -> socket.socket:
    """The timeout for reading starts only when a request has been sent. This one notices an upload that stalls."""
    made = socket.socket(*address[:3])
    with contextlib.suppress(OSError):
        made.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, int(1000 * retries.STALL_SECONDS))
    return made
