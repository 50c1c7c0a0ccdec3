"""The gateway in front of a FastAPI app that knows nothing about idempotency."""

import socket
import sqlite3
import threading
import uuid
from contextlib import closing
from typing import Annotated

import pytest
import uvicorn
from fastapi import Body, FastAPI

from interop.harness.http import DEADLINE, begin, call, finish

ORDER = b'{"item": "tea"}'
JSON = {"Content-Type": "application/json"}


class Shop:
    """Inserts a row for every request, and answers when the test lets it."""

    def __init__(self, file):
        self.file = file
        self.inserted, self.may_answer = threading.Event(), threading.Event()
        self.sql("CREATE TABLE orders (id INTEGER PRIMARY KEY, item TEXT)")
        self.app = FastAPI()

        @self.app.post("/orders", status_code=201)
        def create_order(item: Annotated[str, Body(embed=True)]):
            [(order_id,)] = self.sql("INSERT INTO orders (item) VALUES (?) RETURNING id", item)
            self.inserted.set()
            self.may_answer.wait(DEADLINE)
            return {"id": order_id, "item": item}

    def sql(self, statement, *values):
        with closing(sqlite3.connect(self.file, timeout=DEADLINE)) as connection, connection:
            return connection.execute(statement, values).fetchall()

    def rows(self):
        return self.sql("SELECT id, item FROM orders")


@pytest.fixture
def shop(tmp_path):
    return Shop(tmp_path / "shop.db")


@pytest.fixture
def orders_url(shop, semel):
    """The shop's route, behind a gateway."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        node = semel(f"""
            [idempotency]
            wait = "{DEADLINE}s"
            [[gateway]]
            listen = "127.0.0.1:0"
            upstream = "http://127.0.0.1:{listener.getsockname()[1]}"
        """)
        server = uvicorn.Server(uvicorn.Config(shop.app, log_level="warning"))
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        yield node.address("gateway") + "/orders"
        shop.may_answer.set()
        server.should_exit = True
        thread.join()


def with_new_key():
    return JSON | {"Idempotency-Key": str(uuid.uuid4())}


def test_a_hundred_concurrent_copies_make_one_row(shop, orders_url):
    headers = with_new_key()
    copies = [begin("POST", orders_url, headers, ORDER) for _ in range(100)]
    assert shop.inserted.wait(DEADLINE)
    shop.may_answer.set()
    answers = [finish(copy) for copy in copies]

    assert {(answer.status, answer.body) for answer in answers} == {(201, b'{"id":1,"item":"tea"}')}
    assert sum(answer.replayed for answer in answers) == 99
    assert shop.rows() == [(1, "tea")]


def test_a_client_that_hangs_up_and_retries_makes_one_row(shop, orders_url):
    headers = with_new_key()
    impatient = begin("POST", orders_url, headers, ORDER)
    assert shop.inserted.wait(DEADLINE)
    impatient.close()
    retry = begin("POST", orders_url, headers, ORDER)
    shop.may_answer.set()
    answer = finish(retry)

    assert (answer.status, answer.json(), answer.replayed) == (201, {"id": 1, "item": "tea"}, True)
    assert shop.rows() == [(1, "tea")]


def test_requests_with_other_keys_or_none_each_make_a_row(shop, orders_url):
    shop.may_answer.set()
    for headers in [with_new_key(), with_new_key(), JSON, JSON]:
        assert call("POST", orders_url, headers, ORDER).status == 201
    assert len(shop.rows()) == 4
