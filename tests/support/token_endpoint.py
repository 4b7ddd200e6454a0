"""An OAuth provider on loopback. Its tokens are unsigned JWTs, which Kafka's default validator takes."""

import json
import ssl
import time
from base64 import b64decode, urlsafe_b64encode
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread
from urllib.parse import parse_qsl, unquote_plus


class TokenEndpoint(ThreadingHTTPServer):
    def __init__(self, secret, certificate=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(*certificate)
            self.socket = context.wrap_socket(self.socket, server_side=True)
        self.url = f"{'https' if certificate else 'http'}://127.0.0.1:{self.server_port}/token"
        self.secret = secret
        self.lifetime_s = 3600
        self.forced_reply = None  # (status, body)
        self.location = None  # where a forced redirect points
        self.issued = []
        self.forms = []
        Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def close(self):
        self.shutdown()
        self.server_close()

    def reply(self, client, secret, form):
        self.forms.append(form)
        if self.forced_reply:
            return self.forced_reply
        if secret != self.secret or form["grant_type"] != "client_credentials":
            return 401, {"error": "invalid_client", "error_description": f"{secret} is wrong"}
        now = time.time()
        claims = {
            "sub": client,
            "iat": now - 1,
            "exp": now + self.lifetime_s,
            "scope": form.get("scope", "none"),
        }
        parts = [urlsafe_b64encode(json.dumps(part).encode()) for part in ({"alg": "none"}, claims)]
        self.issued.append("".join(f"{part.decode().rstrip('=')}." for part in parts))
        return 200, {"access_token": self.issued[-1], "token_type": "Bearer", "expires_in": self.lifetime_s}


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        form = dict(parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode()))
        pair = b64decode(self.headers["Authorization"].removeprefix("Basic ")).decode()
        status, body = self.server.reply(*map(unquote_plus, pair.split(":")), form)
        self.send_response(status)
        if self.server.location:
            self.send_header("Location", self.server.location)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass
