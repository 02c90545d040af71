"""Requests to S3. s3fs makes the client from the user's options; retries are ours, so they are bounded and counted."""

from collections.abc import Awaitable, Callable
from typing import Any

import aiohttp
import botocore.exceptions
import botocore.parsers
import s3fs
from fsspec.asyn import sync

from ingest.storage import retries
from ingest.storage.options import Options

_CONNECTIONS = 128
_TRANSIENT_CODES = {"SlowDown", "RequestTimeout", "InternalError", "OperationAborted", "XAmzContentSHA256Mismatch"}
_BROKEN_CONNECTIONS = (
    aiohttp.ClientError,
    botocore.exceptions.ConnectionError,
    botocore.exceptions.HTTPClientError,
    botocore.exceptions.IncompleteReadError,
    botocore.parsers.ResponseParserError,
    ConnectionError,
    TimeoutError,
)
_CHECK_CREDENTIALS = "check the AWS credentials, or those in storage_options"
_CAUSES = {
    "NoSuchBucket": "the bucket does not exist",
    "InvalidAccessKeyId": f"the access key is not known; {_CHECK_CREDENTIALS}",
    "SignatureDoesNotMatch": f"the secret key is wrong; {_CHECK_CREDENTIALS}",
    "ExpiredToken": "the credentials have expired; renew them",
    "InvalidToken": f"the session token is not valid; {_CHECK_CREDENTIALS}",
    "AccessDenied": f"access is denied; {_CHECK_CREDENTIALS}, and what they may do",
    "InvalidObjectState": "the object is archived; restore it first",
}


class Refused(Exception):
    """An error that the server answered with."""

    def __init__(self, response: dict[str, Any]) -> None:
        error = response.get("Error", {})
        self.status = int(response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0))
        # The answer to a HEAD has no body, and so no code.
        self.code = {"403": "AccessDenied", "404": "NoSuchKey"}.get(code := str(error.get("Code", "")), code)
        cause = _CAUSES.get(self.code) or f"the server answered {self.status}: {error.get('Message') or 'no reason'}"
        super().__init__(f"{cause} ({self.code})" if self.code.isalpha() else cause)


class Client:
    def __init__(self, options: Options) -> None:
        config = {"max_pool_connections": _CONNECTIONS, **(options.get("config_kwargs") or {})}
        config["retries"] = {"total_max_attempts": 1, "mode": "standard"}
        self.system = s3fs.S3FileSystem(**{**options, "config_kwargs": config, "skip_instance_cache": True})
        self._has_answered = False

    def call(self, method: str, read_body: Callable[[Any], Awaitable[Any]] | None = None, **arguments: Any) -> Any:
        """The response, or what `read_body` makes of it. Reading is part of the attempt, so a cut body is retried."""
        return retries.retried(
            lambda: sync(self.system.loop, self._attempt, method, read_body, arguments), self._attempts
        )

    async def _attempt(self, method: str, read_body: Any, arguments: dict[str, Any]) -> Any:
        await self.system.set_session()
        client = await self.system.get_s3(arguments["Bucket"])
        operation = client.meta.service_model.operation_model(client.meta.method_to_api_mapping[method])
        extras = (self.system.s3_additional_kwargs | self.system.req_kw).items()
        extras = {name: value for name, value in extras if name in operation.input_shape.members}
        try:
            response = await getattr(client, method)(**extras | arguments)
        except botocore.exceptions.NoCredentialsError:
            raise PermissionError(
                "no AWS credentials were found; set them up as for the aws command or pass them in storage_options "
                '(for a public bucket, {"anon": True})'
            ) from None
        except botocore.exceptions.ParamValidationError as error:
            raise (OSError("no bucket can have this name") if "Invalid bucket name" in str(error) else error) from None
        except botocore.exceptions.ClientError as error:
            self._has_answered, refused = True, Refused(error.response)
            raise (FileNotFoundError() if refused.code in ("NoSuchKey", "NoSuchUpload") else refused) from None
        self._has_answered = True
        return response if read_body is None else await read_body(response)

    def _attempts(self, error: Exception) -> int:
        if isinstance(error, Refused):
            return max(retries.attempts_for_status(error.status), retries.ATTEMPTS * (error.code in _TRANSIENT_CODES))
        if isinstance(error, botocore.exceptions.ConnectionError) and not self._has_answered:
            return retries.FEW_ATTEMPTS
        return retries.ATTEMPTS if isinstance(error, _BROKEN_CONNECTIONS) else 1
