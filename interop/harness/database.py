"""An empty database, as a value for Semel's `database` setting."""

import subprocess
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

ENGINES = ("sqlite", "postgres")


def psql(url: str, sql: str) -> None:
    subprocess.run(["psql", "--no-psqlrc", "--quiet", "--command", sql, url], check=True)


@contextmanager
def postgres_database(server_url: str) -> Iterator[str]:
    name = f"semel_{uuid.uuid4().hex}"
    psql(server_url, f"CREATE DATABASE {name}")
    try:
        yield urlsplit(server_url)._replace(path=f"/{name}").geturl()
    finally:
        psql(server_url, f"DROP DATABASE {name} WITH (FORCE)")


@contextmanager
def empty_database(engine: str, folder: Path, server_url: str) -> Iterator[str]:
    """SQLite's goes into `folder`, and PostgreSQL's onto the server at `server_url`."""
    made = postgres_database(server_url) if engine == "postgres" else tempfile.TemporaryDirectory(dir=folder)
    with made as setting:
        yield setting
