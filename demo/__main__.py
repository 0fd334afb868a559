"""Runs the demo until Ctrl-C, and then removes all of it."""

import signal
import sys
import tempfile
from pathlib import Path

import click

from demo.hub import DemoHub, Failed

ENDINGS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
GUIDE = """\
Open {url} in a browser, and sign in with the code {code}

Two made-up projects have clones at work, played by a script. Things to try:
  - Allow the permission, answer the question, and approve the plan.
  - "Fix the rounding": read its diff and its picture, preview it, then publish or merge it.
  - Its review has findings, which you can pass on.
  - "Add discount codes" fails its check. Send it any message, and then undo that turn.
  - Run a command on a clone's work, or start a clone with a task of your own.

In another terminal, {hub} is this hub's `shadowclone-hub`.
Enter gives a new code. Ctrl-C ends the demo, and removes all of it."""
NO_SANDBOX = (
    "The sandbox does not work here, so a preview asks first, and `run` takes only the check."
)


@click.command()
@click.option("--port", default=0, help="The loopback port; by default any free one.")
@click.option("--quick", is_flag=True, help="Let the agent work without pauses.")
def main(port, quick):
    """Run a hub with made-up projects and a scripted agent."""
    for ending in ENDINGS:
        signal.signal(ending, leave)
    with tempfile.TemporaryDirectory(prefix="shadowclone-demo-") as folder:
        hub = DemoHub(Path(folder).resolve(), quick=quick)
        try:
            run(hub, port)
        except Failed as failure:
            raise click.ClickException(str(failure)) from None
        finally:
            ignore_endings()
            hub.close()


def run(hub, port):
    click.echo("Setting the demo up...\n")
    hub.set_up()
    url = hub.serve(port)
    click.echo(GUIDE.format(url=url, code=hub.json("pair")["code"], hub=hub.bin / "hub"))
    if not hub.is_sandboxed:
        click.echo(NO_SANDBOX)
    hub.start_clones()
    for _ in sys.stdin:
        click.echo(f"A new code: {hub.json('pair')['code']}")
    signal.pause()


def leave(*_):
    ignore_endings()
    sys.exit()


def ignore_endings():
    """Let no second Ctrl-C cut the cleaning short."""
    for ending in ENDINGS:
        signal.signal(ending, signal.SIG_IGN)


main()
