"""The store behind a URL, and its failures as errors that name a file and hold no secret."""

import contextlib
import os
import re
import urllib.parse
import uuid
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Self

from ingest.errors import IngestError, NotFoundError, StorageError, UsageError, printable
from ingest.storage.aws_environment import newest_keys, with_aws_environment
from ingest.storage.backend import Backend, Changed
from ingest.storage.local import Local
from ingest.storage.options import Options, options_for, protocol_of
from ingest.storage.secrets import public_text, public_url

_S3 = "s3://"
_MAX_BACKENDS = 64

_local = Local()
_backends: dict[str, Backend] = {}
_inherited: list[Backend] = []


def _after_fork() -> None:
    # The parent's connections must be neither used nor closed here.
    _inherited.extend(_backends.values())
    _backends.clear()


os.register_at_fork(after_in_child=_after_fork)


@dataclass(frozen=True, eq=False)
class Store:
    """How to reach a file system from any process. It holds credentials, so it is never shown or stored."""

    url: str = field(default="", repr=False)
    options: Options = field(default_factory=dict, repr=False)
    key: str = field(default="", repr=False)
    """Within a process, stores with the same key share their connections."""
    has_environment_keys: bool = field(default=False, repr=False)
    """Whether the AWS keys in its options came from the environment, where they may be renewed."""

    @classmethod
    def locate(
        cls, uri: str | os.PathLike[str], options: Options | None, known: dict[str, Self] | None = None
    ) -> tuple[Self, str]:
        """The store of `uri`, and the path in it. URIs that are listed together share their stores through `known`."""
        known = {} if known is None else known
        # `pathlib` turns "s3://bucket" into "s3:/bucket".
        url = re.sub(r"^(s3a?|gs|gcs|https?|memory):/(?!/)", r"\1://", os.fsdecode(uri))
        url = re.sub(r"^[A-Za-z0-9]+(?=://)", lambda scheme: scheme[0].lower(), url)
        has_remote_protocol = re.match(r"(?!file://|local://)(\w+::)*[a-z][\w+]*://", url)
        if not has_remote_protocol or os.path.lexists(url):
            return known.setdefault("", cls()), _local_path(url)
        chosen = options_for(url, options)
        if protocol_of(url) != "s3":
            # To describe one file, the Hub's client lists its folder. So its URIs share a client, which does that once.
            shared_by = ascii(chosen) if _is_in_hub_repository(url) else url
            store = known.setdefault(shared_by, cls(url, chosen, uuid.uuid4().hex))
            with store.failures_named(public_url(url)):
                return store, store.backend.path_of(url)  # type: ignore[attr-defined]
        path = url.partition("://")[2].strip("/")
        has_password_or_port = re.match(r"(?!arn:)[^/]*:", path)
        if not path or has_password_or_port:
            raise UsageError("an S3 URL is s3://bucket/path; credentials and endpoint_url belong in storage_options")
        chosen |= {"version_aware": True} if "?versionId=" in url else {}
        chosen, has_environment_keys = with_aws_environment(chosen)
        settings = sorted(item for item in os.environ.items() if item[0].startswith("AWS_"))
        key = str(uuid.uuid5(uuid.NAMESPACE_URL, ascii([chosen, settings, has_environment_keys])))
        return known.setdefault(key, cls(_S3, chosen, key, has_environment_keys)), path

    @property
    def is_local(self) -> bool:
        return not self.url

    @property
    def backend(self) -> Backend:
        """Use it only inside `failures_named`, since its own errors may hold credentials."""
        if self.is_local:
            return _local
        if (found := _backends.get(self.key)) is None:
            for oldest in list(_backends)[:-_MAX_BACKENDS]:
                _backends.pop(oldest, None)
            found = _backends.setdefault(self.key, self._connect())
        return found

    def url_of(self, path: str, as_first_released: bool = False) -> str:
        """The name of `path` in messages and cache keys."""
        if self.is_local or self.url == _S3:
            return self.url + path
        with self.failures_named(public_url(self.url)):
            return self.backend.url_of(path, as_first_released)

    @contextlib.contextmanager
    def failures_named(self, url: str) -> Iterator[None]:
        """Turn whatever a file system raises into a `StorageError` that names `url`."""
        try:
            yield
        except IngestError:
            raise
        except Changed:
            raise StorageError(f"{printable(url)} changed after it was listed; start again to read it anew") from None
        except FileNotFoundError:
            raise NotFoundError(f"{printable(url)}: no such file or folder") from None
        except Exception as error:
            if self.is_local and isinstance(error, OSError) and isinstance(error.filename, str):
                url = error.filename if error.filename.startswith(url) else url
            cause = "; ".join([_cause(error), *getattr(error, "__notes__", ())])
            secrets = {"given": self.options, "renewed": newest_keys() if self.has_environment_keys else {}}
            raise StorageError(f"{printable(url)}: {printable(public_text(cause, secrets))}") from None

    def _connect(self) -> Backend:
        # fsspec and the S3 client take long to import, so local files do without them.
        if self.url == _S3:
            from ingest.storage.s3 import S3

            return S3(self.options, self.has_environment_keys)
        if _is_in_hub_repository(self.url):
            from ingest.storage.hugging_face import Hub

            return Hub(self.url, self.options)
        if "::" not in self.url and protocol_of(self.url) == "gs":
            from ingest.storage.gcs import Gcs

            return Gcs(self.url, self.options)
        if "::" not in self.url and protocol_of(self.url) == "http":
            from ingest.storage.web import Web

            return Web(self.url, self.options)
        from ingest.storage.generic import Generic

        return Generic(self.url, self.options)


def _is_in_hub_repository(url: str) -> bool:
    return url.startswith("hf://") and not url.startswith("hf://buckets/") and "::" not in url


def _local_path(url: str) -> str:
    path = re.sub(r"^(file|local):(//|(?=/))", "", url)
    # Browsers and `Path.as_uri` write a space as %20, and fsspec's users write it as it is.
    if path != url and not os.path.lexists(path):
        path = urllib.parse.unquote(path)
    return os.path.abspath(os.path.expanduser(path))


def _cause(error: Any) -> str:
    if isinstance(error, TypeError) and (unknown := re.search(r"unexpected keyword argument ('\w+')", str(error))):
        hint = '; for S3, the names are "key", "secret" and "token"' if unknown[1].startswith("'aws_") else ""
        return f"storage_options has {unknown[1]}, which this kind of store does not take{hint}"
    if isinstance(error, ValueError) and str(error).startswith("Invalid endpoint"):
        return f"{error}; it must be a URL that starts with http:// or https://"
    if isinstance(error, TimeoutError) and not str(error):
        return "the server stopped answering"
    if hasattr(error, "request_info"):
        return f"the server answered {error.status} {error.message}"
    return (type(error).__module__ == "builtins" and getattr(error, "strerror", None)) or str(error) or repr(error)
