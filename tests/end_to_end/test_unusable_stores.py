"""`radlake check` refuses a store that a run could not use, and says why."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import yaml

from radlake import storage
from tests.end_to_end.small import radlake


@pytest.fixture
def check(tmp_path):
    (tmp_path / "features.csv").write_text("subject,f1\nS1,1\nS2,2\n")

    def run(lake="lake", features="features.csv", expect=1):
        source = {"features": features, "centre": "a", "sequence": "CT", "select": "f*"}
        (tmp_path / "study.yaml").write_text(yaml.safe_dump({"name": "s", "lake": lake, "sources": [source]}))
        return radlake("check", tmp_path / "study.yaml", expect=expect).err

    return run


@pytest.fixture
def s3_answering(monkeypatch):
    """Start a stand-in for a faulty store: it lists nothing, and gives one answer to every write."""
    methods, answer = [], {}

    class Handler(BaseHTTPRequestHandler):
        def reply(self):
            methods.append(self.command)
            status, code = answer.get(self.command, (200, ""))
            body = (f"<Error><Code>{code}</Code></Error>" if code else "<ListBucketResult/>").encode()
            self.rfile.read(int(self.headers.get("Content-Length", 0)))
            self.send_response(status)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(b"" if self.command == "HEAD" else body)

        do_GET = do_PUT = do_HEAD = do_DELETE = reply

    def answering(status, code=""):
        answer["PUT"] = status, code
        return methods

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{server.server_port}")
        yield answering
        server.shutdown()


def test_an_unknown_kind_of_store(check):
    assert "'gs://' is not supported" in check("gs://bucket/lake", expect=2)


def test_a_file_in_place_of_the_lakes_folder(check):
    assert "features.csv is not a folder" in check("features.csv/lake")


@pytest.mark.parametrize("key", ["lake", "features"])
def test_a_store_that_does_not_answer(check, key):
    assert "Cannot use s3://bucket/it: Could not connect" in check(**{key: "s3://bucket/it"})


def test_no_credentials(check, monkeypatch):
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    assert "Unable to locate credentials" in check("s3://bucket/lake")
    monkeypatch.setenv("AWS_PROFILE", "misspelt")
    assert "(misspelt) could not be found" in check("s3://bucket/lake")


def test_no_right_to_write(check, s3_answering):
    s3_answering(403, "AccessDenied")
    assert "AccessDenied" in check("s3://bucket/lake")


def test_a_store_that_ignores_conditions(check, s3_answering):
    methods = s3_answering(200)
    assert "ignores conditional writes" in check("s3://bucket/lake")
    assert "DELETE" in methods


def test_a_profile_gives_the_endpoint_and_region(tmp_path, monkeypatch):
    endpoint = storage.store_of("s3://bucket").endpoint + "/other"
    (tmp_path / "config").write_text(f"[profile lab]\nregion = eu-north-1\nendpoint_url = {endpoint}\n")
    monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "config"))
    monkeypatch.setenv("AWS_PROFILE", "lab")
    monkeypatch.delenv("AWS_ENDPOINT_URL")
    store = storage.store_of("s3://bucket")  # No client is made.
    assert (store.endpoint, store.region) == (endpoint, "eu-north-1")
