"""One study gives the same views on every Spark and every kind of storage."""

import base64
import os
import subprocess
import sys
from pathlib import Path

import pyspark
import pytest
import yaml
from azure.storage.blob import ContainerClient

from radlake import storage
from radlake.errors import RadlakeError
from radlake.lake import schemas
from radlake.lake.jars import default_folder, find_jars
from radlake.lake.lock import Lease
from radlake.lake.reader import Lake
from radlake.resources import locate
from radlake.storage.access import require_writable
from tests.end_to_end.platforms import ROOT, radlake_apart, serving, tool
from tests.end_to_end.small import PUBLIC_VIEWS, assert_same_views, radlake
from tests.lake.format_1.cohort import STUDY, deliver_first
from tests.lake.test_lock import check_a_second_writer_waits_until_the_first_is_killed
from tests.loopback import free_port

VIEWS = sorted({*PUBLIC_VIEWS, *schemas.views()})
NO_HARD_LINKS = """
#include <errno.h>
int link() { errno = EPERM; return -1; }
int linkat() { errno = EPERM; return -1; }
"""


@pytest.fixture(
    scope="module",
    params=[
        pytest.param("synthetic", marks=pytest.mark.platforms),
        pytest.param("sarcoma", marks=pytest.mark.slow),
    ],
)
def study(request, tmp_path_factory):
    if request.param == "sarcoma":
        request.getfixturevalue("data")
        return ROOT / "tests" / "studies" / "sts-lung-metastases.yaml"
    folder = tmp_path_factory.mktemp("synthetic")
    deliver_first(folder)
    (folder / "study.yaml").write_text(yaml.safe_dump(STUDY))
    return folder / "study.yaml"


@pytest.fixture(scope="module")
def expected(study, tmp_path_factory):
    """The lake that the newest Spark writes in local mode."""
    lake = Lake(str(tmp_path_factory.mktemp("newest") / "lake"))
    radlake_apart("run", study, "--lake", lake.uri)
    assert lake.rows("FROM recommendations")
    return lake


def check_same_views(study, lake, expected, **variables):
    radlake_apart("run", study, "--lake", str(lake), **variables)
    assert_same_views(Lake(str(lake)), expected, VIEWS)


def test_the_oldest_spark(study, expected, tmp_path):
    path = os.pathsep.join([str(tool("spark-3.5")), *filter(None, [os.environ.get("PYTHONPATH")])])
    assert "delta-spark_2.12" in radlake_apart("jars", PYTHONPATH=path)
    check_same_views(study, tmp_path / "lake", expected, PYTHONPATH=path)


def test_spark_connect(study, expected, tmp_path):
    port = free_port()
    properties = yaml.safe_load((locate("conf") / "spark.yaml").read_bytes())
    properties = properties["everywhere"] | properties["local"]
    properties |= {
        "spark.connect.grpc.binding.address": "127.0.0.1",
        "spark.connect.grpc.binding.port": port,
        "spark.driver.extraClassPath": os.pathsep.join(map(str, find_jars(default_folder()))),
    }
    server = ["env", f"PYSPARK_PYTHON={sys.executable}"]
    server += [Path(pyspark.__file__).parent / "bin" / "spark-submit"]
    server += [part for name, value in properties.items() for part in ("--conf", f"{name}={value}")]
    server += ["--class", "org.apache.spark.sql.connect.service.SparkConnectServer", "spark-internal"]
    with serving(server, port, tmp_path):
        # The client has no Java, so only the server can have done the work.
        client = {"SPARK_REMOTE": f"sc://127.0.0.1:{port}", "JAVA_HOME": str(tmp_path)}
        check_same_views(study, tmp_path / "lake", expected, **client)


@pytest.mark.skipif(sys.platform != "linux", reason="needs LD_PRELOAD")
def test_a_mount_without_hard_links(study, expected, tmp_path):
    """Every process, Delta's Rust and the JVM included, gets the answer that such a mount gives."""
    library = tmp_path / "no_hard_links.so"
    compiler = ["cc", "-shared", "-fPIC", "-x", "c", "-o", library, "-"]
    subprocess.run(compiler, input=NO_HARD_LINKS, text=True, check=True)
    mount = {"LD_PRELOAD": str(library)}
    assert subprocess.run(["ln", library, tmp_path / "link"], env=os.environ | mount).returncode
    check_same_views(study, tmp_path / "lake", expected, **mount)
    radlake_apart("maintain", study, "--lake", tmp_path / "lake", **mount)
    assert_same_views(Lake(str(tmp_path / "lake")), expected)


@pytest.fixture(scope="module")
def azurite(tmp_path_factory):
    """Start the Azure emulator with a new key, and give the address of an empty container."""
    port, key = free_port(), base64.b64encode(os.urandom(32)).decode()
    endpoint = f"http://127.0.0.1:{port}"
    server = ["env", f"AZURITE_ACCOUNTS=lab:{key}", tool("azurite/node_modules/.bin/azurite-blob")]
    server += ["--blobHost", "127.0.0.1", "--blobPort", str(port)]
    server += ["--disableTelemetry", "--skipApiVersionCheck", "--inMemoryPersistence", "--silent"]
    with serving(server, port, tmp_path_factory.mktemp("azurite")), pytest.MonkeyPatch.context() as patch:
        patch.setenv("AZURITE_BLOB_STORAGE_URL", endpoint)
        patch.setenv("AZURE_STORAGE_ACCOUNT_KEY", key)
        credential = {"account_name": "lab", "account_key": key}
        ContainerClient(f"{endpoint}/lab", "study", credential).create_container()
        yield "abfss://study@lab.dfs.core.windows.net"


@pytest.mark.parametrize("study", [pytest.param("synthetic", marks=pytest.mark.platforms)], indirect=True)
def test_sources_and_lake_on_azure(study, expected, azurite, tmp_path):
    for file in filter(Path.is_file, study.parent.rglob("*")):
        storage.write_bytes(f"{azurite}/{file.relative_to(study.parent)}", file.read_bytes())
    remote = {
        "lake": f"{azurite}/lake",
        "sources": [source | {"path": f"{azurite}/{source['path']}"} for source in STUDY["sources"]],
        "clinical": STUDY["clinical"] | {"path": f"{azurite}/clinical.csv"},
    }
    (study := tmp_path / "study.yaml").write_text(yaml.safe_dump(STUDY | remote))
    assert "28 subjects" in radlake("check", study).out
    assert not storage.exists(remote["lake"])
    check_same_views(study, remote["lake"], expected)
    radlake("maintain", study)
    assert_same_views(Lake(remote["lake"]), expected)


@pytest.mark.platforms
def test_azure_refuses_a_wrong_key_or_container(azurite, monkeypatch):
    with pytest.raises(RadlakeError, match="container does not exist"):
        require_writable(azurite.replace("study@", "other@") + "/lake")
    monkeypatch.setenv("AZURE_STORAGE_ACCOUNT_KEY", base64.b64encode(b"wrong").decode())
    with pytest.raises(RadlakeError, match="failed to authenticate"):
        require_writable(f"{azurite}/lake")


@pytest.mark.platforms
def test_the_lock_holds_on_azure(azurite, monkeypatch):
    monkeypatch.setattr(Lease.__init__, "__defaults__", (6.0,))
    check_a_second_writer_waits_until_the_first_is_killed(f"{azurite}/locked")
