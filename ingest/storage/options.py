"""Which of the user's `storage_options` are meant for a URL."""

from collections.abc import Mapping
from typing import Any

from ingest.errors import UsageError

Options = Mapping[str, Any]

_ONE_PROTOCOL = {"s3a": "s3", "https": "http", "gcs": "gs"}
_S3_ONLY = {"key", "secret", "token", "anon", "profile", "endpoint_url", "requester_pays", "use_ssl", "config_kwargs"}
_S3_CLIENT_ONLY = {"endpoint_url", "region_name", "aws_access_key_id", "verify"}
_WEB_ONLY = {"headers", "auth", "cookies", "ssl", "proxy", "params"}


def protocol_of(link: str) -> str:
    protocol = link.partition("://")[0]
    return _ONE_PROTOCOL.get(protocol, protocol)


def options_for(url: str, options: Options | None) -> dict[str, Any]:
    """The arguments of the file system of `url`, which is not local.

    A source, a destination and an index may lie in different stores, so a key may also be a protocol or the start of
    a URL, with that store's options as its value. The longest key that fits is used instead of the plain options.
    """
    from fsspec import available_protocols

    if not isinstance(options, Mapping | None) or not all(isinstance(name, str) for name in options or ()):
        raise UsageError('storage_options must be a mapping of names to values, such as {"anon": True}')
    protocols = set(available_protocols())
    given = dict(options or {})
    keyed = {k: v for k, v in given.items() if isinstance(v, Mapping) and ("://" in k or k in protocols)}
    plain = {name: value for name, value in given.items() if name not in keyed}

    def of_link(link: str, default: dict[str, Any]) -> dict[str, Any]:
        fitting = [key for key in keyed if _fits(key, link)]
        return dict(keyed[max(fitting, key=len)]) if fitting else _without_foreign_options(default, protocol_of(link))

    *outer, last = url.split("::")
    if not outer:
        return of_link(last, plain)
    # In a chain, plain options are for the store at its end, where there is one.
    if "://" not in last or last.startswith("file://"):
        return {link.partition("://")[0]: of_link(link, {}) for link in outer}
    return {link.partition("://")[0]: of_link(link, plain if link is last else {}) for link in [*outer, last]}


def _fits(key: str, link: str) -> bool:
    if "://" not in key or key.endswith("://"):
        return protocol_of(key) == protocol_of(link)
    return f"{link}/".startswith(key.rstrip("/") + "/")


def _without_foreign_options(plain: dict[str, Any], protocol: str) -> dict[str, Any]:
    """A web server never gets options that are plainly meant for S3, nor S3 those for a web server."""
    if protocol == "s3":
        return {name: value for name, value in plain.items() if name not in _WEB_ONLY}
    if protocol == "http" and (_S3_ONLY & set(plain) or _S3_CLIENT_ONLY & set(plain.get("client_kwargs") or ())):
        return {name: value for name, value in plain.items() if name in _WEB_ONLY}
    return plain
