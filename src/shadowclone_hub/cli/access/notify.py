"""`notify`: pushes to the owner's phone, through ntfy."""

import sys
from typing import TYPE_CHECKING

import attrs
import click

from shadowclone_hub.base.errors import OwnerError
from shadowclone_hub.base.home import Home
from shadowclone_hub.base.hub_schema import open_hub_database
from shadowclone_hub.base.secret import Secret
from shadowclone_hub.base.text import trimmed
from shadowclone_hub.cli import resources
from shadowclone_hub.cli.output import print_facts, say, warn

if TYPE_CHECKING:
    from shadowclone_hub.notify.settings import PushSettings


@click.group(invoke_without_command=True)
@click.option("--url", metavar="URL", help="An ntfy server's URL, ending in the topic.")
@click.option("--token", metavar="TOKEN", help='An ntfy access token; - asks, and "" removes it.')
@click.option("--text/--no-text", default=None, help="Add a clone's title and question.")
@click.option("--off", is_flag=True, help="Stop pushes, and forget the topic and the token.")
@click.pass_context
def notify(
    context: click.Context, url: str | None, token: str | None, text: bool | None, off: bool
) -> None:
    """Get a push on your phone when a clone waits or ends.

    The first run makes a random topic on ntfy.sh, for the ntfy app to subscribe to. Later runs
    show the settings and change those given. Another --url starts with no token and no --text.

    \b
      shadowclone-hub notify
      shadowclone-hub notify --url https://ntfy.example.com/clones --token - --text
    """
    changes = (url, token, text) != (None, None, None)
    if context.invoked_subcommand:
        if changes or off:
            raise click.UsageError("Give the options first, then run `notify test` on its own.")
    elif off:
        if changes:
            raise click.UsageError("Give --off on its own.")
        from shadowclone_hub.notify.settings import remove_push_settings

        remove_push_settings(_hub_home())
        say("Pushes are off.")
    else:
        _show(_turn_on(_hub_home(), url, token, text))


@notify.command()
def test() -> None:
    """Send a push now, and say whether the server took it."""
    import trio

    from shadowclone_hub.notify.settings import read_push_settings
    from shadowclone_hub.notify.wording import CLAUDE_APP
    from shadowclone_hub.system import ntfy

    settings = read_push_settings(_hub_home())
    if settings is None:
        raise OwnerError("Pushes are off. Turn them on with `shadowclone-hub notify`.")
    push = ntfy.Push(title="shadowclone-hub", message="Pushes work.", click=CLAUDE_APP)
    trio.run(ntfy.send, settings.topic, push)
    say(f"Sent. If your phone shows nothing, subscribe to {settings.topic.url} in the ntfy app.")


def _hub_home() -> Home:
    """Return the home, or refuse if it is a joined node's, since only a hub pushes."""
    with open_hub_database(resources.home()):
        return resources.home()


def _turn_on(home: Home, url: str | None, token: str | None, text: bool | None) -> "PushSettings":
    """Save the settings for pushes with the given options changed, and return them."""
    from shadowclone_hub.notify.settings import (
        PushSettings,
        read_push_settings,
        write_push_settings,
    )
    from shadowclone_hub.system.ntfy import NtfyTopic

    settings = read_push_settings(home) or PushSettings(NtfyTopic.random())
    if url is not None and NtfyTopic(url).url != settings.topic.url:
        settings = PushSettings(NtfyTopic(url))
    if token is not None:
        settings = attrs.evolve(settings, topic=NtfyTopic(settings.topic.url, _read_token(token)))
    if text is not None:
        settings = attrs.evolve(settings, text=text)
    write_push_settings(home, settings)
    return settings


def _read_token(typed: str) -> Secret | None:
    """Return the token that was typed, or for "-" the one that is read from stdin."""
    if typed == "-":
        from shadowclone_hub.cli.work.words import text_of_stdin

        at_terminal = sys.stdin.isatty()
        typed = click.prompt("Token", hide_input=True) if at_terminal else text_of_stdin("token")
    return Secret(trimmed(typed)) if trimmed(typed) else None


def _show(settings: "PushSettings") -> None:
    from shadowclone_hub.system.ntfy import PUBLIC_SERVER

    topic = settings.topic
    content = "the clone's id, node and state"
    if settings.text:
        content += ", its title and its question"
    say("Pushes are on.\n")
    print_facts(
        [("Topic", topic.url), ("Token", "set" if topic.token else "none"), ("Holds", content)]
    )
    say(f"\nIn the ntfy app, subscribe to {topic.name} on {topic.server}.")
    say("Then run `shadowclone-hub notify test`.")
    if topic.server != PUBLIC_SERVER:
        say(
            f'For an iPhone, that server needs `upstream-base-url: "{PUBLIC_SERVER}"` in its '
            "server.yml. Without it, a push can take hours."
        )
    if settings.text and not topic.token:
        warn("Whoever knows the topic can read your clones' titles and questions.")
    if topic.is_unencrypted:
        warn("Pushes travel unencrypted to that server. Prefer https.")
