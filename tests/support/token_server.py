"""The server at which an agent renews its login. Each refresh token works once."""

import base64
import json
import ssl
import threading
from http.server import BaseHTTPRequestHandler

import trustme

from tests.support.probes import Site

FAR_OFF = 4_102_444_800


def token(name, expires=FAR_OFF):
    claims = {"exp": expires, "https://api.openai.com/auth": {"chatgpt_plan_type": "plus"}}
    parts = (json.dumps(part).encode() for part in ({"alg": "none"}, claims, name))
    return ".".join(base64.urlsafe_b64encode(part).decode().rstrip("=") for part in parts)


class _Handler(BaseHTTPRequestHandler):
    def do_CONNECT(self):
        """Claude Code's address for tokens is fixed, so this is its proxy, and answers itself."""
        if self.path != "platform.claude.com:443":
            return self.send_error(403)
        self.send_response(200)
        self.end_headers()
        with self.server.tls.wrap_socket(self.connection, server_side=True) as inner:
            return _Handler(inner, self.client_address, self.server)

    def do_POST(self):
        asked = self.rfile.read(int(self.headers["Content-Length"])).decode()
        status, answer = self.server.answer(asked)
        body = json.dumps(answer).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


class TokenServer(Site):
    def __init__(self):
        self.is_down = False
        self.valid = "first-refresh"
        self.before_answering = lambda: None
        self.authority = trustme.CA()
        self.tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        self.authority.issue_cert("platform.claude.com").configure_cert(self.tls)
        self._lock = threading.Lock()
        super().__init__(handler=_Handler)

    def answer(self, asked):
        self.requests.append(asked)
        self.before_answering()
        with self._lock:
            if self.is_down:
                return 503, {"error": "temporarily_unavailable"}
            if self.valid not in asked:
                return 400, {"error": "invalid_grant", "code": "refresh_token_reused"}
            self.valid = f"refresh-number-{self.visits}"
        fresh = {"access_token": token("renewed"), "refresh_token": self.valid}
        return 200, fresh | {"expires_in": 86400, "scope": "user:inference"}
