"""As much of Confluent Schema Registry's HTTP interface as its Python client uses, on loopback."""

import json
import re
import threading
import uuid
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit


class MockRegistry(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.schemas = []  # the first has id 1
        self.subjects = {}
        self.knows_guids = True
        self.failing_with = None  # an HTTP status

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
        if status := self.server.failing_with:
            answer = {"error_code": status, "message": "Not now"}
        else:
            status, answer = self.server.answer(urlsplit(self.path).path, body and json.loads(body))
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(answer).encode())

    do_POST = do_GET

    def log_message(self, *_):
        pass


@contextmanager
def mock_registry():
    with MockRegistry() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
