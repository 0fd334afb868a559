"""A small web app for tests of previews. It listens on $PORT, and serves its folder otherwise."""

import base64
import hashlib
import json
import os
import sys
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

WEBSOCKET_GUID = "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"
TEXT, BINARY = 0x81, 0x82  # the first byte of a whole message


class Handler(SimpleHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        url = urlsplit(self.path)
        query = parse_qsl(url.query, keep_blank_values=True)
        match url.path:
            case "/echo":
                self.echo(b"")
            case "/headers":  # answers with those of its query
                self.answer(b"", query)
            case "/redirect":
                self.answer(b"", query, 302)
            case "/write":
                for path, text in query:
                    Path(path).expanduser().write_text(text)
                self.answer(b"")
            case "/read":
                self.answer(Path(query[0][0]).expanduser().read_bytes())
            case "/crash":
                print("The app gives up.", flush=True)
                os._exit(3)
            case "/break-off":
                self.wfile.write(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n1\r\na\r\n")
                self.close_connection = True
            case "/raw":  # answers with the bytes of its query, which is hexadecimal
                self.wfile.write(bytes.fromhex(url.query))
                self.close_connection = True
            case "/not-http":
                self.wfile.write(b"Good morning\r\n\r\n")
            case "/events":  # sends one, and then waits until its reader goes
                self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\n\r\n")
                self.wfile.write(b"data: first\n\n")
                self.rfile.read()
            case "/silent":
                self.rfile.read()
            case "/socket":
                self.echo_messages()
            case "/frames":  # a WebSocket that sends the bytes of its query, and hangs up
                self.accept_websocket()
                self.wfile.write(bytes.fromhex(url.query))
                self.close_connection = True
            case "/long-head":  # answers with a head of as many bytes as its query says
                head = b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\nFiller: "
                self.wfile.write(head.ljust(int(url.query) - 4, b"a") + b"\r\n\r\nok")
            case "/sizes":
                self.answer_with_sizes()
            case _:
                super().do_GET()

    def do_HEAD(self):
        return self.do_GET() if self.path.startswith("/raw") else super().do_HEAD()

    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        while self.headers.get("Transfer-Encoding") and (size := int(self.rfile.readline(), 16)):
            body += self.rfile.read(size + 2)[:-2]
        self.echo(body)

    def echo(self, body):
        headers = {name.lower(): value for name, value in self.headers.items()}
        seen = {"path": self.path, "headers": headers, "sha256": hashlib.sha256(body).hexdigest()}
        self.answer(json.dumps(seen).encode())

    def answer(self, body, headers=(), status=200):
        self.send_response(status)
        for name, value in (*headers, ("Content-Length", len(body))):
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def accept_websocket(self):
        proof = hashlib.sha1((self.headers["Sec-WebSocket-Key"] + WEBSOCKET_GUID).encode())
        self.send_response(101)
        self.send_header("Upgrade", "websocket")
        self.send_header("Connection", "Upgrade")
        self.send_header("Sec-WebSocket-Accept", base64.b64encode(proof.digest()).decode())
        self.end_headers()

    def answer_with_sizes(self):
        """Be a WebSocket that answers bytes with their count, and a count with that many bytes."""
        self.accept_websocket()
        while (head := self.rfile.read(2)) and head[0] in (TEXT, BINARY):
            size = head[1] & 127
            size = int.from_bytes(self.rfile.read(8)) if size == 127 else size
            mask = self.rfile.read(4)
            payload = self.rfile.read(size)
            if head[0] == TEXT:
                count = int(bytes(byte ^ mask[at % 4] for at, byte in enumerate(payload)))
                self.wfile.write(bytes([BINARY, 127]) + count.to_bytes(8) + bytes(count))
            else:
                self.wfile.write(bytes([BINARY, len(str(size))]) + b"%d" % size)
        self.close_connection = True

    def echo_messages(self):
        """Be a WebSocket that sends back each short frame, a closing one too."""
        self.accept_websocket()
        while head := self.rfile.read(6):
            payload = self.rfile.read(head[1] & 127)
            plain = bytes(byte ^ head[2 + at % 4] for at, byte in enumerate(payload))
            self.wfile.write(bytes([head[0], len(plain)]) + plain)

    def end_headers(self):
        if self.path.endswith(".html"):
            self.send_header("Cache-Control", "max-age=3600")
        super().end_headers()

    def log_message(self, *_):
        pass


print("The app starts.", *sys.argv[1:], flush=True)
ThreadingHTTPServer(("127.0.0.1", int(os.environ["PORT"])), Handler).serve_forever()
