"""A running example of the `semel` crate."""

import os
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from .node import MASTER_KEY


@dataclass(frozen=True)
class Example:
    process: subprocess.Popen[str]
    url: str

    def next_line(self) -> str:
        return next(iter(self.process.stdout or ()))


def example_beside(binary: Path, name: str) -> Path:
    """Where cargo puts an example that is built with the profile of the `semel` binary."""
    return binary.parent / "examples" / name


@contextmanager
def running_example(program: Path, database: str, **settings: str) -> Iterator[Example]:
    """Starts it on a free port, and kills it afterwards."""
    settings |= {"DATABASE_URL": database, "SEMEL_MASTER_KEY": MASTER_KEY, "LISTEN": "127.0.0.1:0"}
    with subprocess.Popen([program], env=os.environ | settings, stdout=subprocess.PIPE, text=True) as process:
        try:
            for line in process.stdout or ():
                yield Example(process, line.split()[-1])
                return
            raise RuntimeError(f"{program} did not start")
        finally:
            process.kill()
