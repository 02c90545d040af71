"""Keeping credentials out of names and messages."""

import hashlib
import re
from collections.abc import Iterator, Mapping
from typing import Any

_USER = re.compile(r"(?<=://)[^/\s]*:[^/\s]*@|(?<=http://)[^/\s]*@|(?<=https://)[^/\s]*@")
_QUERY = re.compile(r"(https?://[^?\s]*)\?([^\s'\"]*)")
_SECRET_NAME = re.compile(r"key|secret|token|passw|auth|cookie|credential|sig|connection_string", re.IGNORECASE)
_SIGNING_PARAMETER = re.compile(r"(x-amz-|x-goog-|expires|policy|s(e|t|p|v|r|pr|k\w+)=)", re.IGNORECASE)
_SHORTEST_SECRET = 4


def public_url(url: str) -> str:
    """`url` with no password or query. A digest replaces those parameters that may choose the file."""

    def shortened(match: re.Match[str]) -> str:
        parameters = (each for each in match[2].split("&") if not _SIGNING_PARAMETER.match(each))
        choice = "&".join(each for each in parameters if not _SECRET_NAME.search(each.partition("=")[0]))
        return match[1] + (f"#{hashlib.sha256(choice.encode()).hexdigest()[:12]}" if choice else "")

    return _QUERY.sub(shortened, _USER.sub("", url))


def public_text(text: str, options: Mapping[str, Any]) -> str:
    """A library's message, with no password or query in its URLs, and none of the secrets in `options`."""
    for secret in sorted(_secrets(options, False), key=len, reverse=True):
        text = text.replace(secret, "***")
    return _QUERY.sub(r"\1", _USER.sub("", text))


def _secrets(value: Any, is_secret: bool) -> Iterator[str]:
    if isinstance(value, Mapping):
        for name, each in value.items():
            yield from _secrets(each, is_secret or bool(_SECRET_NAME.search(str(name))))
    elif isinstance(value, list | tuple):
        for each in value:
            yield from _secrets(each, is_secret)
    elif is_secret and isinstance(value, str):
        # A library may quote a value with its line breaks spelled out, so each word counts.
        yield from (word for word in value.split() if len(word) >= _SHORTEST_SECRET)
