"""The cases for the `semel` crate, which load the service in `service.rs` in place of the server."""

import subprocess
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from interop.harness.database import empty_database
from interop.harness.example import example_beside, running_example
from interop.harness.http import call
from interop.harness.node import REPOSITORY

from . import baselines, doors
from .cases import Case
from .figure import Figure, peak_mib
from .load import Wrk
from .rig import Rig


@cache
def service(binary: Path) -> Path:
    """Beside this checkout's release binary it is built. Beside any other it must be there already."""
    if binary.resolve() == (REPOSITORY / "target/release/semel").resolve():
        build = ["cargo", "build", "--release", "--package", "semel", "--example", "bench"]
        subprocess.run(build, cwd=REPOSITORY, check=True)
    return example_beside(binary, "bench")


@dataclass(frozen=True, eq=False)
class LibraryCase(Case):
    """Its name is also its route."""

    def measure(self, rig: Rig, engine: str) -> Figure:
        with (
            empty_database(engine, rig.folder, rig.postgres_url) as database,
            running_example(service(rig.binary), database) as running,
        ):
            wrk = Wrk(running.url, replace(self.door.post, path=f"/{self.name}"), self.connections)
            warm_up, burst = wrk.warm_up(), wrk.run(rig.seconds)
            runs = call("GET", f"{running.url}/runs", {}).json()
            errors = warm_up.errors + burst.errors + self._miscount(runs, warm_up.answers + burst.answers)
            memory = peak_mib(running.process.pid)
            return Figure(burst.answers / burst.seconds, burst.p99_ms, memory, errors=errors)


CASES: list[Case] = [
    LibraryCase("layer", doors.KEYED, baselines.KEYS),
    LibraryCase("same-transaction", doors.KEYED, baselines.KEYS, engines=("postgres",)),
]
