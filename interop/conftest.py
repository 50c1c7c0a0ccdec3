"""The fixtures. A test that asks for `semel` runs once on each engine.

SEMEL_BIN names the binary (default: target/debug/semel). SEMEL_TEST_POSTGRES holds the URL of a server
on which the tests may create databases, with `psql`.
"""

import os
from contextlib import ExitStack
from pathlib import Path

import pytest

from interop.harness.database import ENGINES, empty_database
from interop.harness.handler import running_handler
from interop.harness.node import REPOSITORY, running_node
from interop.relay import running_relay

BINARY = Path(os.environ.get("SEMEL_BIN") or REPOSITORY / "target/debug/semel")
POSTGRES = os.environ.get("SEMEL_TEST_POSTGRES", "").strip()
UNDER_CI = os.environ.get("CI", "").strip() not in ("", "false", "0")


def pytest_configure(config):
    # Bird's Python SDK would send loopback traffic through a proxy named in the environment.
    os.environ["no_proxy"] = "127.0.0.1"
    # Bird's SDK warns about one of its own models when it is imported.
    config.addinivalue_line("filterwarnings", 'ignore:Field name "schema":UserWarning')


@pytest.fixture(params=ENGINES)
def database(request, tmp_path):
    if request.param == "postgres" and not POSTGRES:
        leave_out = pytest.fail if UNDER_CI else pytest.skip
        leave_out("SEMEL_TEST_POSTGRES is not set")
    with empty_database(request.param, tmp_path, POSTGRES) as setting:
        yield setting


@pytest.fixture
def semel(database, tmp_path):
    """A function that starts a node from the text of a config file. Nodes share the test's database."""
    log = tmp_path / "semel.log"
    log.touch()
    with ExitStack() as nodes:
        yield lambda config="": nodes.enter_context(running_node(BINARY, database, config, log))
    # pytest shows this when the test has failed.
    print(log.read_text())


@pytest.fixture
def handler():
    with running_handler() as running:
        yield running


@pytest.fixture
def relay():
    with running_relay() as running:
        yield running


@pytest.fixture
def mailer(relay, semel):
    """A node that takes mail over HTTP and SMTP, hands it to `relay`, and may send webhooks to loopback."""
    return semel(f"""
        [email]
        relay = "{relay.url}"
        retry = ["50ms"]
        [smtp]
        listen = "127.0.0.1:0"
        [webhooks]
        allow_networks = ["127.0.0.0/8"]
    """)
