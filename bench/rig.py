"""What the measurements of one run share."""

import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from interop.harness.database import empty_database
from interop.harness.node import REPOSITORY, Node, running_node


@dataclass(frozen=True)
class Rig:
    binary: Path
    seconds: int
    folder: Path
    postgres_url: str

    @contextmanager
    def node(self, engine: str, config: str) -> Iterator[Node]:
        """A new process on an empty database."""
        self._log.write_text("")
        with (
            empty_database(engine, self.folder, self.postgres_url) as database,
            running_node(self.binary, database, config, self._log) as node,
        ):
            yield node

    def last_log_lines(self) -> list[str]:
        """Of the last node."""
        return self._log.read_text().splitlines()[-10:] if self._log.exists() else []

    @property
    def _log(self) -> Path:
        return self.folder / "semel.log"


@contextmanager
def private_rig(binary: Path, seconds: int, parent: Path) -> Iterator[Rig]:
    """A rig with a folder and a PostgreSQL cluster of its own, both removed afterwards."""
    script = REPOSITORY / ".ci/postgres"
    with tempfile.TemporaryDirectory(prefix="semel-bench-", dir=parent.resolve()) as name:
        folder = Path(name)
        # Under root, the cluster belongs to another user, who must be able to reach it.
        folder.chmod(0o711)
        cluster = folder / "cluster"
        url = subprocess.check_output([script, "start", cluster], text=True).strip()
        try:
            yield Rig(binary, seconds, folder, url)
        finally:
            subprocess.run([script, "stop", cluster], check=True)
