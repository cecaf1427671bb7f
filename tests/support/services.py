"""Real servers, on loopback."""

import socket
import subprocess
import time
from contextlib import ExitStack, contextmanager

import httpx

from tests.support.project import ENVLOCK

S3_KEYS = {"AWS_ACCESS_KEY_ID": "tester", "AWS_SECRET_ACCESS_KEY": "s3cret-key", "AWS_REGION": "us-east-1"}


@contextmanager
def running(command, **options):
    with subprocess.Popen(list(map(str, command)), **options) as process:
        try:
            yield process
        finally:
            process.kill()


@contextmanager
def cache_server(folder, *arguments):
    with running(
        [ENVLOCK, "cache", "serve", folder, "--port", 0, *arguments], stdout=subprocess.PIPE, text=True
    ) as process:
        process.url = process.stdout.readline().strip()
        yield process
        process.terminate()  # Unlike a kill, this lets `./dev coverage` see what it ran.
        process.wait(60)


def free_ports(count):
    with ExitStack() as stack:
        return [stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


@contextmanager
def s3_server(program, folder):
    """MinIO, with a bucket named `bucket`. Gives its endpoint."""
    port, console = free_ports(2)
    (folder / "bucket").mkdir(parents=True)
    keys = {"MINIO_ROOT_USER": S3_KEYS["AWS_ACCESS_KEY_ID"], "MINIO_ROOT_PASSWORD": S3_KEYS["AWS_SECRET_ACCESS_KEY"]}
    variables = keys | {
        "HOME": str(folder),
        "MINIO_UPDATE": "off",
        "MINIO_BROWSER": "off",
        "MINIO_CALLHOME_ENABLE": "off",
    }
    command = [
        program,
        "server",
        "--quiet",
        "--address",
        f"127.0.0.1:{port}",
        "--console-address",
        f"127.0.0.1:{console}",
    ]
    with running([*command, folder], env=variables, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL):
        endpoint = f"http://127.0.0.1:{port}"
        wait_until(lambda: _answers(f"{endpoint}/minio/health/cluster"))
        yield endpoint


def _answers(url):
    try:
        return httpx.get(url, trust_env=False).is_success
    except httpx.HTTPError:
        return False


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (answer := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return answer
