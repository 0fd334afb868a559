"""Gives an owner the agent `puppet`; `puppet_agent.py` says what its tasks can hold."""

import json
import sys
from pathlib import Path

from shadowclone_hub.agents.kind import Agent
from shadowclone_hub.base.schema import open_clones_database
from shadowclone_hub.clones.registry import Registry

# A task that makes the file `holding`, and ends once there is a file `go`.
HOLD = "run: touch holding; while [ ! -e go ]; do sleep 0.05; done"


def install_puppet(owner):
    script = owner.bin / "puppet"
    source = Path(__file__).with_name("puppet_agent.py").read_text()
    script.write_text(f"#!{Path(sys.executable).resolve()} -IS\n{source}")
    script.chmod(0o755)


def set_up_puppet(owner, *flags, name="puppet"):
    install_puppet(owner)
    readable = (sys.base_prefix,) if sys.base_prefix != "/usr" else ()
    with open_clones_database(owner.home) as db:
        agent = Agent(name=name, command=("puppet", *flags), readable=readable)
        Registry(db, owner.env).save_agent(agent)


def prompts_of(owner, clone_id):
    """The file in which an unconfined puppet keeps its prompts, one JSON string to a line."""
    return owner.user_home / f".puppet-{clone_id}"


def prompts(own_node, clone_id):
    return [
        json.loads(line) for line in prompts_of(own_node.owner, clone_id).read_text().splitlines()
    ]
