"""How each kind of program in the command sandbox is told of our proxy."""

import re
from pathlib import Path

from shadowclone_hub.sandbox.policy import Variables

PROXY_VARIABLE = re.compile(r"(https?|all|no)_proxy", re.IGNORECASE)
_NODE_PRELOAD = Path("/run/shadowclone-node.cjs")
# Node.js 22 warns at each start that NODE_USE_ENV_PROXY is experimental. `--disable-warning` would
# keep Node.js 18 from starting, and NODE_NO_WARNINGS would hide the project's own warnings.
PROXY_FILES = {
    _NODE_PRELOAD: """\
for (const print of process.listeners("warning")) {
  process.removeListener("warning", print);
  process.on("warning", (warning) => warning.code === "UNDICI-EHPA" || print(warning));
}
// A thread warns before it loads this file.
process.on("worker", ({ stderr }) => {
  const push = stderr.push.bind(stderr);
  stderr.push = (text, encoding) => push(/^\\S+ \\[UNDICI-EHPA/.test(text) ? "" : text, encoding);
});
// Yarn 1 takes a machine with only a loopback to be offline, though it reaches the proxy there.
if (/(yarn|corepack)[^/]*$/.test(process.argv[1])) {
  const os = require("os");
  const real = os.networkInterfaces;
  const proxy = [{ address: "127.0.0.2", family: "IPv4", internal: true }];
  os.networkInterfaces = () => (/yarn[^/]*$/.test(process.argv[1]) ? { ...real(), proxy } : real());
}
"""
}


def without_proxies(env: Variables) -> dict[str, str]:
    """Drop the variables that name a proxy, since the owner's may have a password in its URL."""
    return {name: value for name, value in env.items() if not PROXY_VARIABLE.fullmatch(name)}


def through_proxy(env: Variables, port: int) -> dict[str, str]:
    """Return these variables, with those that send programs to our proxy on this port."""
    url = f"http://127.0.0.1:{port}"
    lower = {"http_proxy": url, "https_proxy": url, "no_proxy": "localhost,127.0.0.1,::1"}
    ours = {
        **lower,
        **{name.upper(): value for name, value in lower.items()},
        # These ignore the usual variables.
        "NODE_USE_ENV_PROXY": "1",
        **dict.fromkeys(("YARN_HTTP_PROXY", "YARN_HTTPS_PROXY"), url),
    }
    java = " ".join(f"-D{s}.proxyHost=127.0.0.1 -D{s}.proxyPort={port}" for s in ("http", "https"))
    options = {
        "GRADLE_OPTS": java,
        # From 3.9 on, Maven reads Java's properties only if it is told to.
        "MAVEN_OPTS": f"{java} -Daether.connector.http.useSystemProperties=true",
        "NODE_OPTIONS": f"--require {_NODE_PRELOAD}",
    }
    # The owner's own options, from --env, stay.
    joined = {name: f"{env.get(name, '')} {words}".strip() for name, words in options.items()}
    return ours | without_proxies(env) | joined
