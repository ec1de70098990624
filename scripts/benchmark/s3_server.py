"""A MinIO server on loopback, and a slower way to reach it."""

import os
import secrets
import socket
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from urllib.parse import urlsplit

import pyarrow.fs

from benchmark.job import S3Access, Source

_BUCKET = "bench"
_MINIO_SCRIPT = Path(__file__).parent.with_name("minio")


@contextmanager
def minio(directory: Path) -> Iterator[S3Access]:
    with _listener() as probe:
        address = _address(probe)
    access = S3Access(f"http://{address}", key_id="benchmark", secret=secrets.token_hex(16))
    environment = os.environ | access.environment()
    try:
        subprocess.run([_MINIO_SCRIPT, "start", directory, address], env=environment, check=True)
        _client(access).create_dir(_BUCKET)
        yield access
    finally:
        subprocess.run([_MINIO_SCRIPT, "stop", directory], check=True)


@contextmanager
def delayed(access: S3Access, milliseconds: int) -> Iterator[S3Access]:
    """The proxy has a process of its own, so that it never waits for this one's interpreter lock."""
    with _listener() as listener:
        arguments = map(str, (listener.fileno(), urlsplit(access.endpoint).port, milliseconds))
        command = [sys.executable, "-m", "benchmark.delay_proxy", *arguments]
        with subprocess.Popen(command, pass_fds=[listener.fileno()]) as proxy:
            try:
                yield replace(access, endpoint=f"http://{_address(listener)}")
            finally:
                proxy.kill()


def upload(source: Source, access: S3Access) -> Source:
    key = f"{_BUCKET}/{Path(source.location).name}"
    pyarrow.fs.copy_files(source.location, key, destination_filesystem=_client(access))
    return Source(f"s3://{key}", source.layout, access)


def _client(access: S3Access) -> pyarrow.fs.S3FileSystem:
    return pyarrow.fs.S3FileSystem(
        endpoint_override=access.endpoint,
        access_key=access.key_id,
        secret_key=access.secret,
        region=access.region,
        allow_bucket_creation=True,
    )


def _listener() -> socket.socket:
    return socket.create_server(("127.0.0.1", 0), backlog=1024)


def _address(listener: socket.socket) -> str:
    return f"127.0.0.1:{listener.getsockname()[1]}"
