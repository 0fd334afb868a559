"""Stands in for the `tailscale` command, with the habits of version 1.103 that can do harm.

Its first argument is a JSON file that holds the daemon's state.
"""

import json
import os
import sys
import time
from pathlib import Path

state_file = Path(sys.argv[1])
command = sys.argv[2:]
state = json.loads(state_file.read_text())
config = state["config"] or {}
port = next((word[8:] for word in command if word.startswith("--https=")), "443")
address = f"{state['name']}:{port}"


def save():
    state["config"] = {key: value for key, value in config.items() if value}
    draft = state_file.with_suffix(f".{os.getpid()}")  # since a running hub reads it too
    draft.write_text(json.dumps(state))
    draft.replace(state_file)


def enable_funnel():
    print("\nFunnel is not enabled on your tailnet.\nTo enable, visit:\n")
    print("         https://login.tailscale.com/f/funnel?node=n1\n", flush=True)
    if state["funnel"] == "exits":
        sys.exit(0)
    while not state_file.with_name("approved").exists():
        time.sleep(0.02)


def mount(target, public):
    if any(port in each.get("TCP", {}) for each in config.get("Foreground", {}).values()):
        sys.exit("foreground already exists under this port")
    if not config.setdefault("TCP", {}).setdefault(port, {"HTTPS": True}).get("HTTPS"):
        sys.exit("cannot serve web; already serving TCP")
    site = config.setdefault("Web", {}).setdefault(address, {"Handlers": {}})
    site["Handlers"]["/"] = {"Proxy": target}  # whatever was there
    config.setdefault("AllowFunnel", {}).pop(address, None)
    if public:
        config["AllowFunnel"][address] = True  # for every path


def unmount(only_root):
    handlers = config.get("Web", {}).get(address, {}).get("Handlers", {})
    if "/" not in handlers if only_root else not handlers:
        sys.exit("error: failed to remove web serve: handler does not exist")
    for path in ["/"] if only_root else list(handlers):
        del handlers[path]
    if not handlers:
        del config["Web"][address], config["TCP"][port]
        config.get("AllowFunnel", {}).pop(address, None)


if not state["daemon"]:
    sys.exit("failed to connect to local tailscaled; it doesn't appear to be running")
match command:
    case ["status", "--json", "--peers=false"]:
        name = state["name"] and f"{state['name']}."
        expiry = {"KeyExpiry": state["key_expiry"]} if state.get("key_expiry") else {}
        print(json.dumps({"BackendState": state["backend"], "Self": {"DNSName": name, **expiry}}))
    case ["serve", "status", "--json"]:
        print(json.dumps(state["config"]))
    case _ if not state["operator"]:
        sys.exit("sending serve config: Access denied: serve config denied")
    case ["serve" | "funnel" as feature, "--bg", "--https=443" | "--https=8443", target]:
        if feature == "funnel" and state["funnel"] != "enabled":
            enable_funnel()
        mount(target, public=feature == "funnel")
        save()
    case ["serve", "--https=443" | "--https=8443", *options, "off"]:
        unmount(only_root=options == ["--set-path=/"])
        save()
    case _:
        sys.exit(f"unknown command: {command}")
