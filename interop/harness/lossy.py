"""A proxy that passes every POST on, and hangs up instead of giving the first answers."""

from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from .handler import serving
from .http import Answer, call


class LossyProxy(ThreadingHTTPServer):
    def __init__(self, upstream: str, losses: int) -> None:
        super().__init__(("127.0.0.1", 0), _Exchange)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.upstream = upstream
        self.losses = losses
        # All that the upstream gave, lost or not.
        self.answers: list[Answer] = []


class _Exchange(BaseHTTPRequestHandler):
    server: LossyProxy

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["Content-Length"]))
        answer = call("POST", self.server.upstream + self.path, dict(self.headers), body)
        self.server.answers.append(answer)
        if len(self.server.answers) <= self.server.losses:
            return
        self.send_response_only(answer.status)
        for name, value in answer.headers.items():
            if name.lower() not in ("content-length", "transfer-encoding"):
                self.send_header(name, value)
        self.send_header("Content-Length", str(len(answer.body)))
        self.end_headers()
        self.wfile.write(answer.body)


@contextmanager
def losing_answers(upstream: str, losses: int) -> Iterator[LossyProxy]:
    with LossyProxy(upstream, losses) as proxy, serving(proxy):
        yield proxy
