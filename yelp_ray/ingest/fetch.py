"""Fetching photos by their web address. A table may hold what strangers typed, so only public hosts are contacted."""

import ipaddress
import os
import re
import socket
import threading
import time
from collections import Counter
from collections.abc import Collection
from typing import Any
from urllib.parse import SplitResult, quote, urlsplit

import certifi
import pycurl

from yelp_ray.ingest.normalise import MAX_PHOTO_BYTES, PassingFailure, UnreadablePhoto, check_size

REQUESTS_AT_ONCE = 16
CONNECT_TIMEOUT_MS, REQUEST_TIMEOUT_MS = 5_000, 60_000
ATTEMPTS, FIRST_PAUSE_S, MAX_PAUSE_S = 3, 0.5, 10
MAX_REDIRECTS = 5
# After this many failures in a row a host is taken to be down, and one task asks it no more.
MAX_HOST_FAILURES = 3 * REQUESTS_AT_ONCE

_GONE = (400, 404, 410, 414, 451)
_WORTH_REPEATING = (408, 425, 429, 500, 502, 503, 504)
_NAT64 = ipaddress.ip_network("64:ff9b::/96")
_ADDRESS_CHARACTERS = "%/:?#[]@!$&'()*+,;=~"


def is_public(address: str) -> bool:
    ip = ipaddress.ip_address(address)
    if isinstance(ip, ipaddress.IPv6Address):  # it may carry an IPv4 address
        ip = ip.ipv4_mapped or ip.sixtofour or (ipaddress.IPv4Address(ip.packed[-4:]) if ip in _NAT64 else ip)
    return ip.is_global and not (ip.is_multicast or ip.is_reserved)


class Fetcher:
    """Threads may share one."""

    def __init__(self, allowed_hosts: Collection[str]) -> None:
        self._allowed = {host.lower() for host in allowed_hosts}
        self._client = _Client()
        self._failures: Counter[str] = Counter()

    def __call__(self, address: str) -> bytes:
        attempt = 0
        while True:
            try:
                return self._follow(address)
            except PassingFailure as failure:
                if failure.pause_s is None or (attempt := attempt + 1) == ATTEMPTS:
                    raise
                time.sleep(min(max(failure.pause_s, FIRST_PAUSE_S * 2 ** (attempt - 1)), MAX_PAUSE_S))

    def _follow(self, address: str) -> bytes:
        """Redirects are followed here, so that each host in turn is checked against the allowed ones."""
        for _ in range(1 + MAX_REDIRECTS):
            url = _parsed(address)
            host = url.netloc.lower()
            if self._failures[host] >= MAX_HOST_FAILURES:
                raise PassingFailure(f"no answer: {url.hostname} seems to be down")
            try:
                answer = self._client.get(url, may_be_private=bool(self._allowed & {host, url.hostname}))
            except PassingFailure as failure:
                self._failures[host] += failure.pause_s is not None
                raise
            self._failures[host] = 0
            if isinstance(answer, bytes):
                return answer
            address = answer
        raise UnreadablePhoto(f"more than {MAX_REDIRECTS} redirects")


class _Client(threading.local):
    """A libcurl handle for each thread, which keeps its connections open."""

    def __init__(self) -> None:
        self._may_be_private = self._was_refused = False
        self._curl = pycurl.Curl()
        for option, value in {
            pycurl.OPENSOCKETFUNCTION: self._open_socket,
            pycurl.PROTOCOLS: pycurl.PROTO_HTTP | pycurl.PROTO_HTTPS,
            pycurl.PROXY: "",  # a proxy would hide the address that is contacted
            pycurl.CAINFO: os.environ.get("SSL_CERT_FILE") or certifi.where(),
            pycurl.CONNECTTIMEOUT_MS: CONNECT_TIMEOUT_MS,
            pycurl.TIMEOUT_MS: REQUEST_TIMEOUT_MS,
            pycurl.MAXFILESIZE: MAX_PHOTO_BYTES,
            pycurl.BUFFERSIZE: 1 << 18,
            pycurl.NOSIGNAL: True,
            pycurl.USERAGENT: "yelp-ray",
        }.items():
            self._curl.setopt(option, value)

    def _open_socket(self, _purpose: int, target: Any) -> socket.socket | int:
        """libcurl asks for each connection, with the very address that it has looked up and will connect to."""
        if self._may_be_private or is_public(target.addr[0]):
            return socket.socket(target.family, target.socktype, target.protocol)
        self._was_refused = True
        return pycurl.SOCKET_BAD

    def get(self, url: SplitResult, may_be_private: bool) -> bytes | str:
        """The body, or the address that the answer redirects to."""
        self._may_be_private, self._was_refused = may_be_private, False
        self._curl.setopt(pycurl.URL, url.geturl())
        try:
            body = self._curl.perform_rb()
        except pycurl.error as error:
            if self._was_refused:
                raise PassingFailure(
                    f"not a public address: to fetch from it, give --allow-host {url.hostname}"
                ) from None
            if error.args[0] == pycurl.E_FILESIZE_EXCEEDED:
                check_size(MAX_PHOTO_BYTES + 1)
            raise PassingFailure(f"no answer: {error.args[1]}", pause_s=0) from None
        status = self._curl.getinfo(pycurl.RESPONSE_CODE)
        if status == 200 or (target := self._curl.getinfo(pycurl.REDIRECT_URL)):
            return body if status == 200 else target
        if status in _GONE:
            raise UnreadablePhoto(f"HTTP {status}")
        raise PassingFailure(
            f"HTTP {status}", self._curl.getinfo(pycurl.RETRY_AFTER) if status in _WORTH_REPEATING else None
        )


def _parsed(address: str) -> SplitResult:
    """With spaces and accents encoded, as a browser would send them."""
    try:
        url = urlsplit(address)
        host = url.netloc.encode("idna").decode() if not url.netloc.isascii() else url.netloc
    except ValueError:
        raise UnreadablePhoto("not a web address") from None
    if url.scheme not in ("http", "https") or not url.hostname or re.search(r"[^\w.:\[\]-]", host):
        raise UnreadablePhoto("not a web address")
    path, query = (quote(part, _ADDRESS_CHARACTERS) for part in (url.path, url.query))
    return SplitResult(url.scheme, host, path, query, "")
