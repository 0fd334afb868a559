"""Small real projects, each with a day's work: add a dependency, edit, serve, test and commit.

Python's and Node's dependencies come from their registries, and Go's and Cargo's from loopback.
"""

import functools
import hashlib
import io
import json
import os
import tarfile
import zipfile
from http.server import SimpleHTTPRequestHandler

import attrs

from shadowclone_hub.sandbox import CA_VARIABLES
from tests.support.probes import Site
from tests.support.programs import SYSTEM_PATH, program

_FETCH = "curl -s --retry 90 --retry-delay 1 --retry-connrefused localhost:8000 | grep -x served"


@attrs.frozen
class Project:
    files: dict
    setup: str
    add: str
    edit: str  # makes the test need the new dependency
    serve: str
    check: str  # needs no network
    saved: tuple  # the files that the work adds
    warm_up: str = "true"  # fills the build cache, as the end of a setup

    @property
    def commands(self):
        serve = f"{self.serve} >/dev/null 2>&1 &"
        return [self.add, self.edit, serve, _FETCH, self.check, "git add -A && git commit -qm Work"]


def environ():
    """What a node needs to find the tools and their registries."""
    folders = [program(name).parent for name in ("node", "pnpm", "uv", "go", "cargo")]
    path = os.pathsep.join([*map(str, dict.fromkeys(folders)), SYSTEM_PATH])
    proxies = [name for name in os.environ if name.lower().endswith("_proxy")]
    return {n: os.environ[n] for n in (*CA_VARIABLES, *proxies) if n in os.environ} | {"PATH": path}


def _node(tool):
    package = {"name": "app", "dependencies": {"ms": "2.1.3"}, "scripts": {"test": "node test.js"}}
    return Project(
        files={
            ".gitignore": "node_modules\n",
            "package.json": json.dumps(package),
            "test.js": "require('ms')\n",
            "serve.js": "require('http').createServer((_, r) => r.end('served')).listen(8000)\n",
        },
        setup=f"{tool} install",
        add=f"{tool} add is-number@7.0.0",
        edit="echo \"require('is-number')\" >> test.js",
        serve="node serve.js",
        check=f"{tool} test",
        saved=("package-lock.json" if tool == "npm" else "pnpm-lock.yaml",),
    )


def _uv():
    return Project(
        files={
            ".gitignore": ".venv\n",
            "pyproject.toml": '[project]\nname = "app"\nversion = "1"\ndependencies = ["six"]\n',
            "test.py": "import six\n",
            "index.html": "served\n",
        },
        setup="uv sync",
        add="uv add idna",
        edit="echo 'import idna' >> test.py",
        serve="uv run python -m http.server 8000",
        check="uv run --offline test.py",
        saved=("uv.lock",),
    )


# No debugging tables and no optimising, for a Go that first has to compile its own library.
QUICK_GO = "'-gcflags=all=-dwarf=false -N -l'"
_GO_SERVER = """package main

import ("syscall"; _ "example.test/first")

func main() {
    s, _ := syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM, 0)
    syscall.Bind(s, &syscall.SockaddrInet4{Port: 8000})
    syscall.Listen(s, 1)
    client, _, _ := syscall.Accept(s)
    syscall.Read(client, make([]byte, 4096))
    syscall.Write(client, []byte("HTTP/1.0 200 OK\\r\\n\\r\\nserved"))
}
"""


def _go(url):
    return Project(
        files={"go.mod": "module app\n\ngo 1.21\n", "main.go": _GO_SERVER},
        setup=f'go env -w GOPROXY={url}go GOSUMDB=off GOFLAGS="{QUICK_GO}"'
        " && go get example.test/first@v1.0.0",
        # Nearly all of it compiles Go's runtime, which is quicker with less garbage collection.
        warm_up="GOGC=800 go build -o /dev/null .",
        add="go get example.test/second@v1.0.0",
        edit="printf 'package main\\nimport _ \"example.test/second\"\\n' > more.go",
        serve="go run .",
        check="GOPROXY=off go build -o /dev/null .",
        saved=("go.sum", "more.go"),
    )


_RUST_SERVER = """use std::io::{Read, Write};
extern crate first;

fn main() {
    let (mut client, _) = std::net::TcpListener::bind("127.0.0.1:8000").unwrap().accept().unwrap();
    client.read(&mut [0; 4096]).unwrap();
    client.write_all(b"HTTP/1.0 200 OK\\r\\n\\r\\nserved").unwrap();
}
"""


def _cargo(url):
    return Project(
        files={
            ".gitignore": "target\n",
            ".cargo/config.toml": '[source.crates-io]\nreplace-with = "own"\n'
            f'[source.own]\nregistry = "sparse+{url}cargo/"\n',
            "Cargo.toml": _manifest("app") + '[dependencies]\nfirst = "1"\n',
            "src/main.rs": _RUST_SERVER,
        },
        setup="cargo fetch",
        add="echo 'second = \"1\"' >> Cargo.toml && cargo fetch",
        edit="echo 'extern crate second;' >> src/main.rs",
        serve="cargo run",
        check="cargo build --offline",
        saved=("Cargo.lock",),
    )


def _manifest(name):
    return f'[package]\nname = "{name}"\nversion = "1.0.0"\nedition = "2021"\n'


NAMES = ("uv", "npm", "pnpm", "go", "cargo")


def project(name, registry):
    makers = {"uv": _uv, "go": lambda: _go(registry.url), "cargo": lambda: _cargo(registry.url)}
    return makers[name]() if name in makers else _node(name)


class _Files(SimpleHTTPRequestHandler):
    def log_request(self, *_):
        self.server.requests.append(self.path)

    def log_message(self, *_):
        pass


def registry(folder):
    """A Go proxy and a Cargo index with the packages `first` and `second`."""
    site = Site(handler=functools.partial(_Files, directory=folder))
    files = {"cargo/config.json": json.dumps({"dl": f"{site.url}crates"}).encode()}
    for name in ("first", "second"):
        module = f"example.test/{name}"
        zipped = io.BytesIO()
        crate = io.BytesIO()
        with zipfile.ZipFile(zipped, "w") as archive:
            archive.writestr(f"{module}@v1.0.0/go.mod", f"module {module}\n")
            archive.writestr(f"{module}@v1.0.0/code.go", f"package {name}\n")
        with tarfile.open(fileobj=crate, mode="w:gz") as archive:
            for path, text in {"Cargo.toml": _manifest(name), "src/lib.rs": ""}.items():
                entry = tarfile.TarInfo(f"{name}-1.0.0/{path}")
                entry.size = len(text)
                archive.addfile(entry, io.BytesIO(text.encode()))
        checksum = hashlib.sha256(crate.getvalue()).hexdigest()
        listed = {"name": name, "vers": "1.0.0", "deps": [], "features": {}, "cksum": checksum}
        files |= {
            f"go/{module}/@v/v1.0.0.info": b'{"Version": "v1.0.0"}',
            f"go/{module}/@v/v1.0.0.mod": f"module {module}\n".encode(),
            f"go/{module}/@v/v1.0.0.zip": zipped.getvalue(),
            f"cargo/{name[:2]}/{name[2:4]}/{name}": json.dumps(listed).encode(),
            f"crates/{name}/1.0.0/download": crate.getvalue(),
        }
    for path, data in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_bytes(data)
    return site
