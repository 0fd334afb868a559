"""A real caddy as the owner's TLS proxy, with a certificate that the test made.

with TlsProxy(tmp_path / "proxy", hub_port) as proxy:
    owner.env |= proxy.env
    owner.run("expose", "--url", proxy.url)
    http = connect(proxy.url, verify=proxy.ssl_context)
"""

import json
import ssl
import subprocess

import psutil
import trustme

from tests.support.programs import program
from tests.support.waiting import until


class TlsProxy:
    def __init__(
        self, folder, hub_port, *, forwarded_for=True, host="127.0.0.1", port=0, prefix=()
    ):
        """`prefix` is a command to run caddy under, such as one that enters a namespace."""
        self.folder = folder
        self.host = host
        self.port = port
        self._hub_port = hub_port
        self._forwarded_for = forwarded_for
        self._prefix = prefix
        self._process = None
        folder.mkdir(parents=True)
        authority = trustme.CA()
        self.ca_file = folder / "ca.pem"
        self._certificate_file = folder / "server.pem"
        authority.cert_pem.write_to_path(self.ca_file)
        certificate = authority.issue_cert(host, "localhost")
        certificate.private_key_and_cert_chain_pem.write_to_path(self._certificate_file)

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()

    @property
    def url(self):
        return f"https://{self.host}:{self.port}"

    @property
    def env(self):
        """What makes a program trust this proxy."""
        return dict.fromkeys(("SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS"), str(self.ca_file))

    @property
    def ssl_context(self):
        return ssl.create_default_context(cafile=self.ca_file)

    def start(self):
        """Listen on a free port, or on the same one as before."""
        config_file = self.folder / "caddy.json"
        log_file = self.folder / "caddy.log"
        config_file.write_text(json.dumps(self._config()))
        with log_file.open("wb") as log:
            self._process = subprocess.Popen(
                [*self._prefix, program("caddy"), "run", "--config", config_file],
                env={"HOME": str(self.folder)},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )

        def serving():
            assert self._process.poll() is None, log_file.read_text()
            return "serving initial configuration" in log_file.read_text()

        until(serving, "caddy")
        self.port = self.port or _listening_port(self._process.pid)

    def stop(self):
        if self._process:
            self._process.kill()
            self._process.wait()

    def _config(self):
        proxy = {"handler": "reverse_proxy", "upstreams": [{"dial": f"127.0.0.1:{self._hub_port}"}]}
        if not self._forwarded_for:
            proxy["headers"] = {"request": {"delete": ["X-Forwarded-For"]}}
        server = {
            "listen": [f"{self.host}:{self.port}"],
            "protocols": ["h1", "h2"],
            "automatic_https": {"disable": True},
            "tls_connection_policies": [{"default_sni": self.host}],
            "routes": [{"handle": [proxy]}],
        }
        pair = dict.fromkeys(("certificate", "key"), str(self._certificate_file))
        return {
            "admin": {"disabled": True, "config": {"persist": False}},
            "apps": {
                "http": {"servers": {"hub": server}},
                "tls": {"certificates": {"load_files": [pair]}, "disable_ocsp_stapling": True},
            },
        }


def _listening_port(pid):
    [port] = {each.laddr.port for each in psutil.Process(pid).net_connections("tcp")}
    return port
