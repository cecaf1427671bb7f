"""`cache serve`."""

import hashlib
import resource
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import httpx
import pytest

from tests.support.project import ENVLOCK
from tests.support.services import cache_server, running


def test_the_server_checks_tokens_sizes_and_content(tmp_path):
    def entry(data):
        return f"{server.url}/v1/files/sha256-{hashlib.sha256(data).hexdigest()}"

    limits = ["--max-object", "1000", "--max-total", "1500"]
    with (
        cache_server(tmp_path / "c", "--read-token", "r", "--write-token", "w", *limits) as server,
        httpx.Client(trust_env=False) as client,
    ):
        assert server.url.startswith("http://127.0.0.1:")
        reader, writer = ({"Authorization": f"Bearer {token}"} for token in "rw")
        one, two = b"1" * 900, b"2" * 900
        assert client.put(entry(one), content=one).status_code == 401
        assert client.put(entry(one), content=one, headers=reader).status_code == 403
        assert client.put(entry(one), content=two, headers=writer).status_code == 400
        assert client.put(entry(one * 2), content=one * 2, headers=writer).status_code == 413
        for name in (f"trees/{'0' * 64}.tar.zst", f"steps/{'0' * 64}.json"):
            assert client.put(f"{server.url}/v1/{name}", content=b"[]", headers=writer).status_code == 400
        assert client.get(entry(one), headers=reader).status_code == 404
        assert client.put(entry(one), content=one, headers=writer).is_success
        assert client.put(entry(two), content=two, headers=writer).status_code == 507
        assert client.get(entry(one)).status_code == 401 and client.get(entry(one), auth=("any", "r")).content == one
        assert client.get(f"{server.url}/v1/%2e%2e/.staging", headers=reader).status_code == 404


@pytest.mark.slow
def test_the_server_holds_64_clients_in_bounded_memory(tmp_path):
    with cache_server(tmp_path / "c") as server, httpx.Client(trust_env=False, timeout=120) as client:

        def round_trip(number):
            data = bytes([number]) * (8 << 20)
            url = f"{server.url}/v1/files/sha256-{hashlib.sha256(data).hexdigest()}"
            return client.put(url, content=data).is_success and client.get(url).content == data

        with ThreadPoolExecutor(64) as threads:
            assert all(threads.map(round_trip, range(64)))
        status = Path(f"/proc/{server.pid}/status").read_text()
        assert int(status.partition("VmHWM:")[2].split()[0]) < 300_000


@pytest.mark.usefixtures("as_both")
def test_the_server_keeps_serving_with_few_descriptors_and_stalled_clients(project):
    name = f"v1/files/sha256-{'a' * 64}"
    project.file(f"cache/{name}", "x" * (16 << 20))
    requests = [f"GET /{name} HTTP/1.1\r\nHost: x\r\n\r\n", "GET /v1", ""]
    requests.append(f"PUT /{name} HTTP/1.1\r\nHost: x\r\nContent-Length: 9\r\n\r\nx")
    command = [*project.before, ENVLOCK, "cache", "serve", project.folder / "cache", "--port", 0]
    limit = {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))}
    with running(command, stdout=subprocess.PIPE, text=True, **limit) as server, ExitStack() as stack:
        url = server.stdout.readline().strip()
        for number in range(300):
            stalled = stack.enter_context(socket.create_connection(("127.0.0.1", int(url.rpartition(":")[2]))))
            stalled.sendall(requests[number % 4].encode())
        assert len(httpx.get(f"{url}/{name}", trust_env=False, timeout=30).content) == 16 << 20
