"""Requests to S3, and which of their failures are tried again."""

from collections.abc import Awaitable, Callable
from typing import Any

import aiohttp
import botocore.exceptions
import botocore.parsers
from fsspec.asyn import sync

from ingest.storage import retries
from ingest.storage.options import Options
from ingest.storage.s3_connection import Connection

_THROTTLING_CODES = {"SlowDown", "Throttling", "ThrottlingException", "KMS.ThrottlingException", "RequestLimitExceeded"}
_TRANSIENT_CODES = {"RequestTimeout", "InternalError", "OperationAborted", "XAmzContentSHA256Mismatch"}
_EXPIRY_CODES = {"ExpiredToken", "TokenRefreshRequired", "InvalidToken", "InvalidAccessKeyId", "SignatureDoesNotMatch"}
_NO_CREDENTIALS = (
    botocore.exceptions.ConfigParseError,
    botocore.exceptions.CredentialRetrievalError,
    botocore.exceptions.PartialCredentialsError,
    botocore.exceptions.ProfileNotFound,
    botocore.exceptions.SSOError,
    botocore.exceptions.TokenRetrievalError,
)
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


class _NoCredentials(PermissionError):
    pass


class Client:
    def __init__(self, options: Options, has_environment_keys: bool) -> None:
        self._connection = Connection(options, has_environment_keys)
        self._has_answered = self._has_succeeded = False

    @property
    def system(self) -> Any:
        """The file system of s3fs. It is another one after the credentials have been renewed."""
        return self._connection.system

    def call(self, method: str, read_body: Callable[[Any], Awaitable[Any]] | None = None, **arguments: Any) -> Any:
        """The response, or what `read_body` makes of it. Reading is part of the attempt, so a cut body is retried."""

        def request() -> Any:
            system = self.system
            try:
                return sync(system.loop, self._attempt, system, method, read_body, arguments)
            except Exception as error:
                if not _may_be_for_credentials(error) or not self._connection.renew(system, _has_expired(error)):
                    raise
            retries.note_retries()
            return sync(system.loop, self._attempt, self.system, method, read_body, arguments)

        return retries.retried(request, self._attempts)

    async def _attempt(self, system: Any, method: str, read_body: Any, arguments: dict[str, Any]) -> Any:
        try:
            await system.set_session()
            client = await system.get_s3(arguments["Bucket"])
            operation = client.meta.service_model.operation_model(client.meta.method_to_api_mapping[method])
            extras = (system.s3_additional_kwargs | system.req_kw).items()
            extras = {name: value for name, value in extras if name in operation.input_shape.members}
            response = await getattr(client, method)(**extras | arguments)
        except botocore.exceptions.NoCredentialsError:
            raise _NoCredentials(
                "no AWS credentials were found; set them up as for the aws command or pass them in storage_options "
                '(for a public bucket, {"anon": True})'
            ) from None
        except botocore.exceptions.ParamValidationError as error:
            raise (OSError("no bucket can have this name") if "Invalid bucket name" in str(error) else error) from None
        except botocore.exceptions.ClientError as error:
            self._has_answered, refused = True, Refused(error.response)
            raise (FileNotFoundError() if refused.code in ("NoSuchKey", "NoSuchUpload") else refused) from None
        self._has_answered = self._has_succeeded = True
        return response if read_body is None else await read_body(response)

    def _attempts(self, error: Exception) -> int:
        if _has_expired(error):
            return self._attempts_after_expiry()
        attempts = self._usual_attempts(error)
        return attempts if attempts == 1 else self._connection.max_attempts or attempts

    def _usual_attempts(self, error: Exception) -> int:
        if isinstance(error, Refused):
            if error.code in _THROTTLING_CODES:
                return retries.THROTTLED_ATTEMPTS
            return retries.ATTEMPTS if error.code in _TRANSIENT_CODES else retries.attempts_for_status(error.status)
        if isinstance(error, botocore.exceptions.ConnectionError) and not self._has_answered:
            return retries.FEW_ATTEMPTS
        return retries.ATTEMPTS if isinstance(error, _BROKEN_CONNECTIONS) else 1

    def _attempts_after_expiry(self) -> int:
        """Whatever renews the credentials may be a little late. But those that never worked are simply wrong."""
        if not self._connection.can_be_renewed:
            return 1
        if self._has_succeeded:
            return self._connection.max_attempts or retries.ATTEMPTS
        # A new worker may be about to get newer keys from its driver.
        return retries.FEW_ATTEMPTS if self._connection.has_environment_keys else 1


def _has_expired(error: Exception) -> bool:
    """Whether the credentials are no longer valid, or are not to be had just now."""
    if isinstance(error, Refused):
        return error.code in _EXPIRY_CODES
    # botocore has no class for this.
    is_still_expired = isinstance(error, RuntimeError) and "credentials are still expired" in str(error)
    return is_still_expired or isinstance(error, (_NoCredentials, *_NO_CREDENTIALS))


def _may_be_for_credentials(error: Exception) -> bool:
    """The answer to a HEAD request has no code, and other stores than AWS have codes of their own."""
    return _has_expired(error) or (isinstance(error, Refused) and (error.status in (401, 403) or error.code == "400"))
