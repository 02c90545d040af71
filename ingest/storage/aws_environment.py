"""The AWS settings in the driver's environment, which workers on other nodes do not have."""

import os
from typing import Any

Keys = dict[str, str]
"""An access key, its secret and its session token, as `storage_options` names them."""

_VARIABLES = {"key": "AWS_ACCESS_KEY_ID", "secret": "AWS_SECRET_ACCESS_KEY", "token": "AWS_SESSION_TOKEN"}

_are_keys_used = False
_keys_from_driver: Keys = {}


def with_aws_environment(options: dict[str, Any]) -> tuple[dict[str, Any], bool]:
    """The options with the environment's settings copied in, and whether its keys are among those."""
    global _are_keys_used
    from fsspec.config import conf

    options, env = conf.get("s3", {}) | options, os.environ
    client, config = (dict(options.get(name) or {}) for name in ("client_kwargs", "config_kwargs"))
    endpoint = env.get("AWS_ENDPOINT_URL_S3") or env.get("AWS_ENDPOINT_URL")
    if endpoint and not options.get("endpoint_url") and "endpoint_url" not in client:
        options["endpoint_url"] = endpoint
    region = env.get("AWS_REGION") or env.get("AWS_DEFAULT_REGION")
    if region and "region_name" not in {*client, *config}:
        options["client_kwargs"] = client | {"region_name": region}
    retries = dict(config.get("retries") or {})
    if env.get("AWS_MAX_ATTEMPTS", "").isdecimal() and not retries.keys() & {"max_attempts", "total_max_attempts"}:
        options["config_kwargs"] = config | {"retries": retries | {"total_max_attempts": int(env["AWS_MAX_ATTEMPTS"])}}
    chosen = any(map(options.get, ("key", "secret", "username", "anon", "profile", "session")))
    if chosen or "aws_access_key_id" in client or not (keys := _own_keys()):
        return options, False
    _are_keys_used = True
    return options | keys, True


def newest_keys() -> Keys:
    """The keys that the driver's environment holds now."""
    return _keys_from_driver or _own_keys()


def keys_for_workers() -> Keys:
    """What a driver hands to `take_driver_keys` on its workers. It is empty until a store has used these keys."""
    return _own_keys() if _are_keys_used else {}


def take_driver_keys(keys: Keys) -> None:
    global _keys_from_driver
    _keys_from_driver = keys


def _own_keys() -> Keys:
    keys = {option: value for option, name in _VARIABLES.items() if (value := os.environ.get(name))}
    return keys if "key" in keys else {}
