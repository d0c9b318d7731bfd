"""Ingest from a bucket that throttles, forbids and is left half read."""

import http.client
import os
import threading
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from helpers import cli, jpeg, read_delta, write_source
from s3_server import ACCESS_KEY, SECRET_KEY

import yelp_ray
from yelp_ray.ingest import progress
from yelp_ray.store import schemas

REFUSALS = {"forbidden.jpg": (403, "AccessDenied"), "archived.jpg": (403, "InvalidObjectState")}
MESSAGES = {"archived.jpg": "The operation is not valid for the object's storage class"}


class Proxy(BaseHTTPRequestHandler):
    """In front of the real S3 server."""

    protocol_version = "HTTP/1.1"

    def answer(self):
        name = self.path.rpartition("/")[2]
        self.server.requests[self.command, name] += 1
        refusal = REFUSALS.get(name) if self.command == "GET" or name == "forbidden.jpg" else None
        if name == "7.jpg" and self.server.requests[self.command, name] <= 4:
            refusal = 503, "SlowDown"
        if refusal:
            status, body = (
                refusal[0],
                f"<Error><Code>{refusal[1]}</Code><Message>{MESSAGES.get(name)}</Message></Error>".encode(),
            )
            headers = {"Content-Length": len(body)}
        else:
            upstream = http.client.HTTPConnection("127.0.0.1", self.server.upstream)
            upstream.request(self.command, self.path, headers=dict(self.headers))
            response = upstream.getresponse()
            status, body = response.status, response.read()
            headers = {"Content-Length": len(body)} | {
                k: v for k, v in response.getheaders() if k != "Transfer-Encoding"
            }
        self.send_response_only(status)
        for header, value in headers.items():
            self.send_header(header, value)
        self.end_headers()
        self.wfile.write(body if self.command == "GET" else b"")

    do_GET = do_HEAD = answer


@pytest.fixture
def proxy(s3, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Proxy) as server:
        server.requests, server.upstream = Counter(), s3.ports["s3.port"]
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{server.server_port}")
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def test_workers_ride_out_throttling_and_reject_what_they_may_not_read(cluster, s3, proxy, tmp_path):
    photos = {name: jpeg(number) for number, name in enumerate([*range(60), "forbidden", "archived"])}
    uri = s3.upload(write_source(tmp_path / "data", photos, [(name, "a") for name in photos]), "throttled")
    assert yelp_ray.ingest(uri, tmp_path / "store").photos == 60
    reasons = read_delta(tmp_path / "store/rejects").set_index("photo_id")["reason"].to_dict()
    assert reasons == {"forbidden": "permission denied", "archived": "archived, so restore it"}
    assert proxy.requests["GET", "7.jpg"] == 5


def test_an_ingest_that_dies_halfway_reads_only_the_rest(tmp_path, monkeypatch):
    photos = {number: jpeg(number) for number in range(40)} | {40: b"<html>"}
    data, add, saves = (
        write_source(tmp_path / "data", photos, [(name, "a") for name in photos]),
        progress.Progress.add,
        [],
    )

    def die_after_two(*arguments):
        add(*arguments)
        if len(saves) == 1:
            raise SystemExit  # which nothing catches, so no more is saved than after a kill
        saves.append(True)

    monkeypatch.setattr(schemas, "PHOTOS_PER_FILE", 10)
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(progress, "SAVE_INTERVAL_S", 0)
        patch.setattr(progress.Progress, "add", die_after_two)
        yelp_ray.ingest(data, tmp_path / "store")
    summary = yelp_ray.ingest(data, tmp_path / "store")
    assert (summary.files_read, summary.photos, summary.rejects) == (21, 40, 1)
    assert len(read_delta(tmp_path / "store/photos")) == 40 and not (tmp_path / "store/work/ingest").exists()


def test_keys_in_the_home_folder_reach_delta_too(s3, tmp_path, monkeypatch):
    (tmp_path / ".aws").mkdir()
    (tmp_path / ".aws/credentials").write_text(
        f"[default]\naws_access_key_id={ACCESS_KEY}\naws_secret_access_key={SECRET_KEY}\n"
    )
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
        monkeypatch.delenv(name)
    data = write_source(tmp_path / "data", {1: jpeg(1)}, [(1, "a")])
    result = cli("ingest", data, "--store", "s3://my-bucket/by-profile", env={"HOME": os.fspath(tmp_path)}, timeout=100)
    assert result.returncode == 0, result.stderr
