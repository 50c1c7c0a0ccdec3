"""What Semel is compared with: two recipes that teams write by hand, and a proxy that does nothing."""

import re
import subprocess
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from interop.harness.database import postgres_database, psql

from .doors import KEYED
from .figure import Figure, peak_mib
from .load import CONNECTIONS, WARM_UP_SECONDS, Wrk, kibibyte_of_json
from .nginx import Upstream, plain_proxy
from .rig import Rig

TABLES = """
CREATE TABLE keys (key text PRIMARY KEY, response text);
CREATE TABLE event_ids (id text PRIMARY KEY);
CREATE TABLE jobs (id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY, event_id text, body text);
"""

KEYS_RECIPE = f"""
\\set id random(1, 1000000000000000000)
INSERT INTO keys (key) VALUES (:id) ON CONFLICT DO NOTHING;
UPDATE keys SET response = '{"r" * 300}' WHERE key = :id;
"""

INBOX_RECIPE = f"""
\\set id random(1, 1000000000000000000)
BEGIN;
INSERT INTO event_ids VALUES (:id) ON CONFLICT DO NOTHING;
INSERT INTO jobs (event_id, body) VALUES (:id, '{kibibyte_of_json()}');
COMMIT;
"""


def _pgbench(recipe: str, connections: int, rig: Rig) -> Figure:
    """pgbench exits with an error if a statement fails, which ends the run."""
    with postgres_database(rig.postgres_url) as url:
        psql(url, TABLES)
        command = ["pgbench", "-n", "-M", "prepared", "-c", str(connections), "-f", "-", url, "-T"]
        for seconds in (WARM_UP_SECONDS, rig.seconds):
            output = subprocess.check_output([*command, str(seconds)], input=recipe, text=True)
    [per_second] = re.findall(r"^tps = ([\d.]+)", output, re.MULTILINE)
    return Figure(float(per_second))


def _nginx(rig: Rig) -> Figure:
    upstream = Upstream()
    with upstream.up(), plain_proxy(upstream) as (url, pid):
        wrk = Wrk(url, KEYED.post)
        warm_up, burst = wrk.warm_up(), wrk.run(rig.seconds)
        errors = warm_up.errors + burst.errors
        return Figure(burst.answers / burst.seconds, burst.p99_ms, peak_mib(pid), errors=errors)


@dataclass(frozen=True)
class Baseline:
    name: str
    measure: Callable[[Rig], Figure]


KEYS = Baseline("`keys` recipe", partial(_pgbench, KEYS_RECIPE, CONNECTIONS))
KEYS_ALONE = Baseline("`keys` recipe, one connection", partial(_pgbench, KEYS_RECIPE, 1))
INBOX = Baseline("`inbox` recipe", partial(_pgbench, INBOX_RECIPE, CONNECTIONS))
NGINX = Baseline("nginx proxy", _nginx)
