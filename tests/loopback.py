"""Keeps the tests, and every process that they start, away from real clouds and servers."""

import base64
import os
import socket

_CLOUD_VARIABLES = ("AWS_", "AZURE_", "DATABRICKS_", "IDENTITY_", "MSI_", "MLFLOW_TRACKING_", "SPARK_REMOTE")

_held = socket.socket()
_held.bind(("127.0.0.1", 0))
NOWHERE = f"http://127.0.0.1:{_held.getsockname()[1]}"
"""A port that this process holds without listening, so that every connection to it is refused."""

ENVIRONMENT = {
    "AWS_ENDPOINT_URL": NOWHERE,
    "AWS_ACCESS_KEY_ID": "test",
    "AWS_SECRET_ACCESS_KEY": "test",
    "AWS_CONFIG_FILE": os.devnull,
    "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_EC2_METADATA_SERVICE_ENDPOINT": NOWHERE,
    "AZURITE_BLOB_STORAGE_URL": NOWHERE,
    "AZURE_STORAGE_ACCOUNT_KEY": base64.b64encode(b"test").decode(),
    "AZURE_AUTHORITY_HOST": NOWHERE,
    "AZURE_TOKEN_CREDENTIALS": "EnvironmentCredential",  # No managed identity.
    # `deltalake` has no switch for these two look-ups, only an address.
    "AWS_METADATA_ENDPOINT": NOWHERE,
    "AZURE_MSI_ENDPOINT": NOWHERE,
    "DATABRICKS_HOST": NOWHERE,
    "DATABRICKS_TOKEN": "test",
    "DATABRICKS_CONFIG_FILE": os.devnull,
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "SPARK_LOCAL_IP": "127.0.0.1",
}


def confine():
    """Replace the user's endpoints and credentials. A test that starts a server points to it instead."""
    for name in [name for name in os.environ if name.startswith(_CLOUD_VARIABLES)]:
        del os.environ[name]
    os.environ.update(ENVIRONMENT)


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]
