import hashlib
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from rlnlp.data.cache import Cache
from rlnlp.data.downloads import Source, download
from rlnlp.errors import UserError

GOOD = bytes(range(256)) * 1000
REPACKED = GOOD[::-1]
BODIES = {"/good": GOOD, "/slow": GOOD, "/cut": GOOD, "/repacked": REPACKED, "/warning": b"<html>Are you sure?</html>"}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requested.append(self.path)
        if self.path not in BODIES:
            self.send_error(404)
            return
        if self.path == "/slow":
            time.sleep(0.2)
        body = BODIES[self.path]
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body[:1000] if self.path == "/cut" else body)

    def log_message(self, *_):
        pass


class Server(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.requested = []

    def source(self, route, expected=GOOD):
        return Source(f"http://127.0.0.1:{self.server_port}/{route}", hashlib.sha256(expected).hexdigest())


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with Server() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def put_file(root, content):
    (root / "downloads").mkdir()
    (root / "downloads/data.bin").write_bytes(content)
    return root / "downloads/data.bin"


def test_downloads_once_with_a_bar_on_stderr(server, tmp_path, capsys):
    for _ in range(2):
        path = download("data.bin", [server.source("good"), server.source("repacked")], Cache(tmp_path))
        assert path == tmp_path / "downloads/data.bin"
        assert path.read_bytes() == GOOD
    assert server.requested == ["/good"]
    printed = capsys.readouterr()
    assert printed.out == ""
    assert "Downloading data.bin" in printed.err
    assert "256k" in printed.err


@pytest.mark.parametrize(("route", "why"), [("warning", "26 bytes"), ("absent", "404"), ("cut", "IncompleteRead")])
def test_a_failure_says_why_and_where_to_put_the_file(server, tmp_path, route, why):
    with pytest.raises(UserError) as caught:
        download("data.bin", [server.source(route)], Cache(tmp_path))
    for part in (server.source(route).url, why, str(tmp_path / "downloads/data.bin")):
        assert part in str(caught.value)
    assert [path for path in (tmp_path / "downloads").iterdir() if path.suffix != ".lock"] == []


def test_mirrors_are_tried_in_order_each_with_its_own_hash(server, tmp_path):
    failing = [server.source(route) for route in ("absent", "cut", "warning", "repacked")]
    path = download("data.bin", [*failing, server.source("repacked", REPACKED)], Cache(tmp_path))
    assert path.read_bytes() == REPACKED
    assert server.requested == ["/absent", "/cut", "/warning", "/repacked", "/repacked"]


def test_every_failed_mirror_is_reported(server, tmp_path):
    with pytest.raises(UserError, match=r"(?s)/absent: .*404.*/warning: .*sha256"):
        download("data.bin", [server.source("absent"), server.source("warning")], Cache(tmp_path))


def test_the_users_copy_may_match_any_source(server, tmp_path):
    path = put_file(tmp_path, REPACKED)
    assert download("data.bin", [server.source("good"), server.source("absent", REPACKED)], Cache(tmp_path)) == path
    assert server.requested == []
    assert list(path.parent.iterdir()) == [path]


def test_the_users_wrong_copy_is_refused_and_kept(server, tmp_path):
    path = put_file(tmp_path, b"mine")
    with pytest.raises(UserError, match=hashlib.sha256(b"mine").hexdigest()):
        download("data.bin", [server.source("good")], Cache(tmp_path))
    assert path.read_bytes() == b"mine"
    assert server.requested == []


def test_concurrent_jobs_share_one_download(server, tmp_path):
    with ThreadPoolExecutor(4) as pool:
        jobs = [pool.submit(download, "data.bin", [server.source("slow")], Cache(tmp_path)) for _ in range(4)]
    assert all(job.result().read_bytes() == GOOD for job in jobs)
    assert server.requested == ["/slow"]


def test_an_unwritable_cache_names_the_setting(server, tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(UserError, match="cache_dir="):
        download("data.bin", [server.source("good")], Cache(tmp_path / "file"))
