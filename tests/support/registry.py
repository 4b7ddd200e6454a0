"""As much of Confluent Schema Registry's HTTP interface as its Python client uses, on loopback."""

import json
import re
import threading
import uuid
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlsplit


class MockRegistry(ThreadingHTTPServer):
    def __init__(self, tls=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"http{'s' if tls else ''}://127.0.0.1:{self.server_port}"
        self.schemas = []  # the first has id 1
        self.subjects = {}
        self.knows_guids = True
        self.failing_with = None  # an HTTP status
        self.token = None
        self.contexts = {}  # by subject, a registry whose ids are its own
        self.requests = 0

    def answer(self, path, posted):
        if match := re.fullmatch(rf"/schemas/({'ids|guids' if self.knows_guids else 'ids'})/(.+)", path):
            id = int(match[2]) if match[1] == "ids" else uuid.UUID(match[2]).int
            if 1 <= id <= len(self.schemas):
                return 200, self._entry(id)
            return 404, {"error_code": 40403, "message": "Schema not found"}
        if match := re.fullmatch(r"/subjects/([^/]+)(?:/versions)?(?:/(\d+))?", path):
            subject = unquote(match[1])
            versions = self.subjects.setdefault(subject, [])
            id = self._register(posted, versions) if posted else versions[int(match[2]) - 1]
            return 200, self._entry(id) | {"subject": subject, "version": versions.index(id) + 1}
        return 404, {"error_code": 404, "message": "HTTP 404 Not Found"}

    def _register(self, schema, versions):
        if schema not in self.schemas:
            self.schemas.append(schema)
        id = self.schemas.index(schema) + 1
        if id not in versions:
            versions.append(id)
        return id

    def _entry(self, id):
        return self.schemas[id - 1] | {"id": id, "guid": str(uuid.UUID(int=id))}


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        server, url = self.server, urlsplit(self.path)
        server.requests += 1
        is_stranger = server.token and self.headers["Authorization"] != f"Bearer {server.token}"
        if status := 401 if is_stranger else server.failing_with:
            answer = {"error_code": status, "message": "Not now"}
        else:
            context = server.contexts.get(dict(parse_qsl(url.query)).get("subject"), server)
            status, answer = context.answer(url.path, body and json.loads(body))
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(answer).encode())

    do_POST = do_GET

    def log_message(self, *_):
        pass


@contextmanager
def mock_registry(tls=None):
    with MockRegistry(tls) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
