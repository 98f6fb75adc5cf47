"""Amazon S3 and compatible stores. Every library signs in by AWS's standard chain of credentials."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import boto3
from botocore.config import Config
from botocore.configprovider import ConfiguredEndpointProvider
from botocore.exceptions import BotoCoreError, ClientError
from botocore.session import Session
from pyarrow import fs

from radlake.errors import RadlakeError
from radlake.storage.object_store import ObjectStore

_SETTINGS = ("PROFILE", "CONFIG_FILE", "REGION", "DEFAULT_REGION", "ENDPOINT_URL", "ENDPOINT_URL_S3")
_CONDITION_FAILED = ("NoSuchKey", "PreconditionFailed", "ConditionalRequestConflict")


class S3(ObjectStore):
    """A location written `s3://bucket/prefix`.

    Attributes:
        endpoint: The address of an S3-compatible store; None for Amazon's own.
    """

    name = "s3"
    remedy = "Check the bucket, AWS_ENDPOINT_URL, and the keys or AWS_PROFILE."

    def __init__(self, location: str) -> None:
        super().__init__(location)
        self.path = location.partition("://")[2]
        self.endpoint, self.region = _whereabouts(*(os.environ.get(f"AWS_{name}") for name in _SETTINGS))

    def filesystem(self) -> tuple[fs.FileSystem, str]:
        return _filesystem(self.endpoint, self.region), self.path

    def delta_options(self) -> dict[str, str]:
        if not self.endpoint:
            return {"aws_region": self.region}
        return {
            "aws_region": self.region,
            "aws_endpoint_url": self.endpoint,
            "allow_http": str(self.endpoint.startswith("http:")).lower(),
            # Given an endpoint, `deltalake` would otherwise know no profile.
            "AWS_FORCE_CREDENTIAL_LOAD": "true",
        }

    def hadoop_address(self) -> str:
        """Amazon's and Databricks' runtimes also take `s3a`."""
        return f"s3a://{self.path}"

    def hadoop_properties(self, hadoop: tuple[int, ...]) -> dict[str, str]:
        # Hadoop's own chain knows only keys and instance roles. Version 3.4 moved to AWS's second library.
        chain = (
            "software.amazon.awssdk.auth.credentials.DefaultCredentialsProvider"
            if hadoop >= (3, 4)
            else "com.amazonaws.auth.DefaultAWSCredentialsProviderChain"
        )
        properties = {"fs.s3a.aws.credentials.provider": chain, "fs.s3a.endpoint.region": self.region}
        compatible = {"fs.s3a.endpoint": self.endpoint or "", "fs.s3a.path.style.access": "true"}
        return properties | compatible if self.endpoint else properties

    def tagged(self, timeout_seconds: float) -> "_Object":
        return _Object(self, timeout_seconds)


@cache
def _whereabouts(*variables: str | None) -> tuple[str | None, str]:
    """Read the endpoint and region from the environment or the profile, anew when a variable changes."""
    session = Session()
    try:
        profile = session.get_scoped_config()
        endpoint = ConfiguredEndpointProvider(session.full_config, profile, "s3").provide()
        return endpoint, os.environ.get("AWS_REGION") or session.get_config_variable("region") or "us-east-1"
    except BotoCoreError as error:
        raise RadlakeError(f"Cannot use S3: {error}. Check AWS_PROFILE and AWS's config file.") from None


@cache
def _filesystem(endpoint: str | None, region: str) -> fs.FileSystem:
    return fs.S3FileSystem(endpoint_override=endpoint, region=region)


class _Object:
    def __init__(self, store: S3, timeout_seconds: float) -> None:
        patience = Config(
            connect_timeout=timeout_seconds, read_timeout=timeout_seconds, retries={"max_attempts": 0}
        )
        with _as_os_error():
            self._s3 = boto3.Session().client(
                "s3", store.region, endpoint_url=store.endpoint, config=patience
            )
        self._bucket, _, self._key = store.path.partition("/")

    def read(self) -> tuple[str | None, bytes]:
        with _as_os_error():
            try:
                answer = self._s3.get_object(Bucket=self._bucket, Key=self._key)
            except self._s3.exceptions.NoSuchKey:
                return None, b""
            return answer["ETag"], answer["Body"].read()

    def write(self, content: bytes, tag: str | None) -> bool:
        condition = {"IfNoneMatch": "*"} if tag is None else {"IfMatch": tag}
        with _as_os_error():
            try:
                self._s3.put_object(Bucket=self._bucket, Key=self._key, Body=content, **condition)
            except ClientError as error:
                if error.response["Error"]["Code"] in _CONDITION_FAILED:
                    return False
                raise
        return True

    def list_folder(self) -> None:
        with _as_os_error():
            self._s3.list_objects_v2(Bucket=self._bucket, Prefix=self._key.rpartition("/")[0], MaxKeys=1)


@contextmanager
def _as_os_error() -> Iterator[None]:
    try:
        yield
    except (BotoCoreError, ClientError, ValueError) as error:
        raise OSError(str(error)) from error
