"""Opens a local page in headless Chromium, driven over a pipe, and says what happened."""

import json
import os
import shutil
import subprocess
import tempfile
import threading
from dataclasses import dataclass

import pytest

FLAGS = [
    *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"),
    *("--disable-component-update", "--disable-sync", "--remote-debugging-pipe", "--window-size=1280,800"),
]
PATIENCE_SECONDS = 120
LOOK = """({
  text: document.body.innerText,
  images: [...document.images].map(image => image.naturalWidth),
  overflow: document.documentElement.scrollWidth - document.documentElement.clientWidth,
  dead_links: [...document.links].map(a => a.hash).filter(hash => hash && !document.querySelector(hash)),
})"""


@dataclass
class Visit:
    """`requests` leaves out the page itself and what it embeds; `images` holds decoded widths."""

    messages: list
    requests: list
    text: str
    images: list
    overflow: int
    dead_links: list


def visit(page):
    program = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if program is None:
        pytest.skip("chromium is not on PATH")
    as_root = ["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
    on_pipes = ["sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1', "sh"]
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile:
        command = [*on_pipes, program, *FLAGS, *as_root, f"--user-data-dir={profile}", "about:blank"]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as process:
            timer = threading.Timer(PATIENCE_SECONDS, process.kill)
            timer.start()
            try:
                return _Browser(process).open(page.as_uri())
            finally:
                timer.cancel()
                process.terminate()


def assert_sound(page):
    """Check a page as its reader meets it, and return its text."""
    seen = visit(page)
    assert (seen.messages, seen.requests, seen.dead_links, seen.overflow) == ([], [], [], 0)
    assert len(seen.images) == page.read_text("utf-8").count("<figure") and all(seen.images)
    return seen.text


class _Browser:
    def __init__(self, process):
        self.process, self.events, self.session = process, [], {}
        self.incoming = self._messages()

    def open(self, address):
        target = self._call("Target.createTarget", url="about:blank")
        self.session = self._call("Target.attachToTarget", flatten=True, **target)
        for domain in ("Page", "Network", "Runtime", "Log"):
            self._call(f"{domain}.enable")
        self.events.clear()
        self._call("Page.navigate", url=address)
        loaded = "document.readyState == 'complete' || new Promise(done => addEventListener('load', done))"
        self._call("Runtime.evaluate", expression=loaded, awaitPromise=True)
        look = self._call("Runtime.evaluate", expression=LOOK, returnByValue=True)["result"]["value"]
        said = self._seen("Log.entryAdded", "Runtime.consoleAPICalled", "Runtime.exceptionThrown")
        urls = [event["request"]["url"] for event in self._seen("Network.requestWillBeSent")]
        assert address in urls
        return Visit(said, [url for url in urls if url != address and not url.startswith("data:")], **look)

    def _seen(self, *methods):
        return [event["params"] for event in self.events if event["method"] in methods]

    def _call(self, method, **params):
        self.process.stdin.write(
            json.dumps({"id": 1, "method": method, "params": params, **self.session}).encode() + b"\0"
        )
        for message in self.incoming:
            if "id" in message:
                return message["result"]
            self.events.append(message)
        raise AssertionError("Chromium ended, or did not answer in time")

    def _messages(self):
        rest = b""
        while chunk := self.process.stdout.read(1 << 20):
            *whole, rest = (rest + chunk).split(b"\0")
            yield from map(json.loads, whole)
