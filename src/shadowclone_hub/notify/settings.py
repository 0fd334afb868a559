"""Where pushes go, as `notify` has set it."""

import json

import attrs

from shadowclone_hub.base.data import Malformed, structure_json
from shadowclone_hub.base.errors import OwnerError
from shadowclone_hub.base.home import Home, write_private
from shadowclone_hub.base.wakeups import Notifier
from shadowclone_hub.system import ntfy


@attrs.frozen
class PushSettings:
    """Where pushes go, and how much they may say."""

    topic: ntfy.NtfyTopic
    text: bool = False  # whether a push may hold a clone's title and question


def read_push_settings(home: Home) -> PushSettings | None:
    """Return the push settings, or None while pushes are off."""
    try:
        return structure_json(home.notify_file.read_bytes(), PushSettings)
    except FileNotFoundError:
        return None
    except (Malformed, OwnerError, OSError):
        raise OwnerError(
            f"{home.notify_file} cannot be read. Run `shadowclone-hub notify --off`, and turn "
            "pushes on again."
        ) from None


def write_push_settings(home: Home, settings: PushSettings) -> None:
    """Turn pushes on with these settings, which a running hub uses at once."""
    token = settings.topic.token
    topic = {"url": settings.topic.url, "token": token and token.reveal()}
    fields = {"topic": topic, "text": settings.text}
    write_private(home.notify_file, json.dumps(fields, indent=2) + "\n")
    settings_notifier(home).notify()


def remove_push_settings(home: Home) -> None:
    """Turn pushes off."""
    home.notify_file.unlink(missing_ok=True)
    settings_notifier(home).notify()


def settings_notifier(home: Home) -> Notifier:
    """Return the notifier that tells a running hub of a change."""
    return Notifier(home.state / "wake", home.notify_file.stem)


def settings_version(home: Home) -> int | None:
    """Return a value that changes whenever the push settings do."""
    try:
        return home.notify_file.stat().st_mtime_ns
    except OSError:
        return None
