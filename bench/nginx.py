"""nginx: as the upstream and handler of every case, and as the plain proxy to compare with."""

import os
import shutil
import socket
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from interop.harness.http import call
from interop.harness.waiting import eventually

# Debian keeps it off the PATH of ordinary users.
PROGRAM = shutil.which("nginx", path=os.environ.get("PATH", "") + ":/usr/sbin")

# Without a master, the one process is the one worker.
CONFIG = """
daemon off;
master_process off;
pid pid;
events {{ worker_connections 10000; }}
http {{
    access_log off;
    keepalive_requests 1000000000;
    client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
    {upstream}
    server {{ listen 127.0.0.1:{port}; {locations} }}
}}
"""


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


@contextmanager
def _running(port: int, locations: str, upstream: str = "") -> Iterator[int]:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "nginx.conf").write_text(
            CONFIG.format(port=port, locations=locations, upstream=upstream)
        )
        with subprocess.Popen([str(PROGRAM), "-p", folder, "-c", "nginx.conf", "-e", "stderr"]) as process:
            try:
                # The file is written once the port is bound.
                eventually("nginx to start", lambda: Path(folder, "pid").exists() or process.poll())
                if process.returncode:
                    raise RuntimeError("nginx did not start")
                yield process.pid
            finally:
                process.kill()


class Upstream:
    """Answers `200 {}` and counts the requests. Until it is up, its port refuses connections."""

    def __init__(self) -> None:
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self._counts_taken = 0

    @contextmanager
    def up(self) -> Iterator[None]:
        with _running(self.port, "location / { return 200 '{}'; } location = /count { stub_status; }"):
            yield

    def count(self) -> int:
        _accepts, _handled, requests = call("GET", self.url + "/count", {}).body.splitlines()[2].split()
        self._counts_taken += 1
        return int(requests) - self._counts_taken


@contextmanager
def plain_proxy(upstream: Upstream) -> Iterator[tuple[str, int]]:
    """Yields its URL and its process id."""
    port = free_port()
    pool = (
        f"upstream app {{ server 127.0.0.1:{upstream.port}; keepalive 128; keepalive_requests 1000000000; }}"
    )
    location = "location / { proxy_pass http://app; proxy_http_version 1.1; proxy_set_header Connection ''; }"
    with _running(port, location, pool) as pid:
        yield f"http://127.0.0.1:{port}", pid
