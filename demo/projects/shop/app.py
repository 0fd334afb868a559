"""Serves the cart. Each request reads the files anew, so a reload shows an edit."""

import html
import os
import runpy
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from string import Template

ITEMS = [
    {"name": "Sencha", "price": 7.1, "count": 3},
    {"name": "Earl Grey", "price": 4.2, "count": 1},
    {"name": "Tea strainer", "price": 2.95, "count": 2},
]


def render():
    news = [line[2:] for line in Path("NEWS.md").read_text().splitlines() if line[:2] == "- "]
    return Template(Path("index.html").read_text()).safe_substitute(
        style=Path("style.css").read_text(),
        items="".join(f"<li>{item['count']} {item['name']}</li>" for item in ITEMS),
        total=runpy.run_path("cart.py")["total"](ITEMS, "DE"),
        news="".join(f"<li>{html.escape(line)}</li>" for line in news),
    )


class Shop(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.send_header("Content-Type", "text/html; charset=utf-8")
        self.end_headers()
        self.wfile.write(render().encode())


ThreadingHTTPServer(("127.0.0.1", int(os.environ.get("PORT", 8000))), Shop).serve_forever()
