"""Photos by web address, from a server of the tests' own on loopback."""

import threading
import time
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from helpers import free_port, jpeg, read_delta

import yelp_ray
from yelp_ray.ingest import fetch


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        self.server.requests[name := self.path.strip("/").partition("?")[0]] += 1
        status, body, headers = 200, jpeg(int(name) if name.isdecimal() else 99), {}
        if name == "gone":
            status = 404
        elif name == "page":
            body = b"<html>Sorry</html>"
        elif (name == "busy" and self.server.requests[name] == 1) or (name == "down" and self.server.is_down):
            status = 503
        elif name in ("moved", "elsewhere", "circle", "local"):
            other_name = f"http://localhost:{self.server.server_port}/7"
            targets = {"moved": "/2", "elsewhere": other_name, "circle": "circle", "local": "file:///absent.jpg"}
            status, headers = 302, {"Location": targets[name]}
        elif name in ("huge", "cut"):
            headers, self.close_connection = {"Content-Length": 1 << 30 if name == "huge" else len(body) + 9}, True
        elif name == "slow":
            time.sleep(0.5)
        self.send_response(status)
        for header, value in ({"Content-Length": len(body)} | headers).items():
            self.send_header(header, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setattr(fetch, "FIRST_PAUSE_S", 0)
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.is_down, server.handle_error = Counter(), True, lambda *_: None
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def ingest(server, tmp_path, names, **options):
    """The summary, and the reason for each reject."""
    addresses = (name if ":" in name else f"http://127.0.0.1:{server.server_port}/{name}?w=500" for name in names)
    rows = (f"{name},a,{address}\n" for name, address in zip(names, addresses, strict=True))
    (tmp_path / "photos.csv").write_text("photo_id,business_id,url\n" + "".join(rows))
    summary = yelp_ray.ingest(tmp_path / "photos.csv", tmp_path / "store", max_rejected_share=1, **options)
    return summary, read_delta(tmp_path / "store/rejects").set_index("photo_id")["reason"].to_dict()


def test_each_is_read_once_and_a_passing_failure_again_the_next_night(server, tmp_path):
    names = ["1", "moved", "busy", "gone", "page", "down", "huge", "cut", "circle"]
    summary, rejects = ingest(server, tmp_path, names, allow_hosts=["127.0.0.1"])
    assert summary.photos == 3 and {name: reason[:11] for name, reason in rejects.items()} == {
        "gone": "HTTP 404",
        "page": "not an imag",
        "down": "HTTP 503",
        "huge": "larger than",
        "cut": "no answer: ",
        "circle": "more than 5",
    }
    assert (server.requests["1"], server.requests["gone"], server.requests["down"]) == (1, 1, fetch.ATTEMPTS)

    server.requests.clear()
    server.is_down = False
    assert "down" not in ingest(server, tmp_path, names)[1] and server.requests.keys() == {"down", "cut"}


def test_an_address_that_is_not_public_is_not_contacted_even_after_a_redirect(server, tmp_path):
    assert ingest(server, tmp_path, ["1"])[1]["1"].endswith("--allow-host 127.0.0.1") and not server.requests
    names = ["1", "elsewhere", "local", "ftp://127.0.0.1/1.jpg", "http://me:secret@127.0.0.1/1.jpg"]
    summary, rejects = ingest(server, tmp_path, names, allow_hosts=[f"127.0.0.1:{server.server_port}"])
    assert summary.photos == 1 and len(rejects) == 4 and rejects["elsewhere"].endswith("--allow-host localhost")
    assert "7" not in server.requests and "secret" not in "".join(read_delta(tmp_path / "store/rejects")["file"])


def test_which_addresses_are_public():
    """None of them is contacted."""
    private = ["127.0.0.1", "0.0.0.0", "10.1.2.3", "169.254.0.1", "100.64.0.1", "224.0.0.1", "::1", "fd00::1"]
    private += ["::ffff:10.1.2.3", "64:ff9b::a01:203", "2002:a01:203::", "fe80::1", "::a01:203"]
    assert not any(map(fetch.is_public, private))
    assert all(map(fetch.is_public, ["151.101.0.1", "2a04:4e42::1", "64:ff9b::9765:1"]))


def test_a_slow_or_dead_host_costs_bounded_time(server, tmp_path, monkeypatch):
    monkeypatch.setattr(fetch, "REQUEST_TIMEOUT_MS", 50)
    dead = f"http://127.0.0.1:{free_port()}"
    _, rejects = ingest(server, tmp_path, ["slow", *(f"{dead}/{n}" for n in range(99))], allow_hosts=["127.0.0.1"])
    assert "timed out" in rejects["slow"] and sum("seems to be down" in why for why in rejects.values()) > 50


def test_workers_fetch_too(cluster, server, tmp_path):
    assert ingest(server, tmp_path, list(map(str, range(300))), allow_hosts=["127.0.0.1"])[0].photos == 300
    assert set(server.requests.values()) == {1}
