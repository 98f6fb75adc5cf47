"""Azure Blob Storage. Every library signs in with the account's key if that is set, or else by Entra ID."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any
from urllib.parse import urlsplit

from azure.core import MatchConditions
from azure.core.exceptions import AzureError, HttpResponseError
from azure.identity import DefaultAzureCredential
from azure.storage.blob import ContainerClient
from pyarrow import fs

from radlake.errors import StudyError
from radlake.storage.object_store import ObjectStore

_KEY = "AZURE_STORAGE_ACCOUNT_KEY"
_ADDRESS = re.compile(r"abfss://([a-z0-9-]+)@([a-z0-9]+)\.dfs\.core\.windows\.net(?:/(.*))?", re.S)
_CONDITION_FAILED = ("BlobNotFound", "BlobAlreadyExists", "ConditionNotMet")
_OAUTH = "org.apache.hadoop.fs.azurebfs.oauth2"


class Azure(ObjectStore):
    """A location written `abfss://container@account.dfs.core.windows.net/prefix`.

    Attributes:
        emulator: The address of Azurite, such as `http://127.0.0.1:10000`, to use in place of Azure.
    """

    name = "azure"
    remedy = f"Check the account, the container, and {_KEY} or the Entra ID sign-in."

    def __init__(self, location: str) -> None:
        super().__init__(location)
        if not (parts := _ADDRESS.fullmatch(location)):
            raise StudyError(f"{location}: write abfss://CONTAINER@ACCOUNT.dfs.core.windows.net/FOLDER.")
        self.container, self.account, self.blob = parts.groups("")
        self.key, self.emulator = os.environ.get(_KEY), os.environ.get("AZURITE_BLOB_STORAGE_URL")

    def filesystem(self) -> tuple[fs.FileSystem, str]:
        path = f"{self.container}/{self.blob}".rstrip("/")
        return _filesystem(self.account, self.key, self.emulator), path

    def delete(self) -> None:
        """Take one request. Arrow takes four, and may wait seconds to end its lease on the deleted blob."""
        with _as_os_error():
            _shared_client(self.account, self.container, self.key, self.emulator).delete_blob(self.blob)

    def delta_options(self) -> dict[str, str]:
        """`deltalake` reads the same variables itself."""
        return {"azure_storage_use_emulator": "true"} if self.emulator else {}

    def hadoop_address(self) -> str:
        return self.location.replace("abfss", "abfs", 1) if self.emulator else self.location  # Without TLS.

    def hadoop_properties(self, hadoop: tuple[int, ...]) -> dict[str, str]:
        properties = {f"fs.azure.account.{name}": value for name, value in self._hadoop_sign_in().items()}
        if self.emulator:  # Azurite has only the Blob service, which Hadoop speaks from version 3.5.
            properties |= {
                "fs.azure.abfs.endpoint": urlsplit(self.emulator).netloc,
                "fs.azure.always.use.https": "false",
                "fs.azure.networking.library": "JDK_HTTP_URL_CONNECTION",  # The default insists on TLS.
                "fs.azure.fns.account.service.type": "BLOB",
                "fs.azure.account.hns.enabled": "false",
            }
        return properties

    def _hadoop_sign_in(self) -> dict[str, str]:
        """Hadoop fills in `${env.NAME}` itself, on each node."""
        if self.key:
            return {"auth.type": "SharedKey", "key": f"${{env.{_KEY}}}"}
        tenant, client = os.environ.get("AZURE_TENANT_ID", ""), os.environ.get("AZURE_CLIENT_ID", "")
        common = {"auth.type": "OAuth", "oauth2.client.id": client, "oauth2.msi.tenant": tenant}
        if "AZURE_CLIENT_SECRET" not in os.environ:
            return common | {"oauth.provider.type": f"{_OAUTH}.MsiTokenProvider"}
        authority = os.environ.get("AZURE_AUTHORITY_HOST", "https://login.microsoftonline.com").rstrip("/")
        return common | {
            "oauth.provider.type": f"{_OAUTH}.ClientCredsTokenProvider",
            "oauth2.client.endpoint": f"{authority}/{tenant}/oauth2/token",
            "oauth2.client.secret": "${env.AZURE_CLIENT_SECRET}",
        }

    def tagged(self, timeout_seconds: float) -> "_Blob":
        return _Blob(self, timeout_seconds)


@cache
def _filesystem(account: str, key: str | None, emulator: str | None) -> fs.FileSystem:
    scheme, authority, *_ = urlsplit(emulator or "")
    return fs.AzureFileSystem(
        account,
        account_key=key,
        blob_storage_scheme=scheme,
        blob_storage_authority=authority,
        dfs_storage_scheme=scheme,
        dfs_storage_authority=authority,
    )


def _client(
    account: str, container: str, key: str | None, emulator: str | None, **options: Any
) -> ContainerClient:
    address = f"{emulator.rstrip('/')}/{account}" if emulator else f"https://{account}.blob.core.windows.net"
    credential = {"account_name": account, "account_key": key} if key else DefaultAzureCredential()
    return ContainerClient(address, container, credential, **options)


_shared_client = cache(_client)


class _Blob:
    def __init__(self, store: Azure, timeout_seconds: float) -> None:
        self._name = store.blob
        patience = {"connection_timeout": timeout_seconds, "read_timeout": timeout_seconds, "retry_total": 0}
        self._container = _client(store.account, store.container, store.key, store.emulator, **patience)

    def read(self) -> tuple[str | None, bytes]:
        with _as_os_error():
            try:
                answer = self._container.download_blob(self._name)
            except HttpResponseError as error:
                if getattr(error, "error_code", None) == "BlobNotFound":
                    return None, b""
                raise
            return answer.properties.etag, answer.readall()

    def write(self, content: bytes, tag: str | None) -> bool:
        unchanged: dict[str, Any] = {
            "overwrite": True,
            "etag": tag,
            "match_condition": MatchConditions.IfNotModified,
        }
        with _as_os_error():
            try:
                self._container.upload_blob(self._name, content, **(unchanged if tag else {}))
            except HttpResponseError as error:
                if getattr(error, "error_code", None) in _CONDITION_FAILED:
                    return False
                raise
        return True

    def list_folder(self) -> None:
        with _as_os_error():
            names = self._container.list_blob_names(
                name_starts_with=self._name.rpartition("/")[0], results_per_page=1
            )
            next(names.by_page(), None)


@contextmanager
def _as_os_error() -> Iterator[None]:
    try:
        yield
    except AzureError as error:
        raise OSError(str(error).partition("\n")[0]) from error
