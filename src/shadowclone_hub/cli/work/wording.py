"""A node words its messages for the two tools. At a terminal they name commands and options."""

import re

from shadowclone_hub.model.arguments import ARGUMENTS
from shadowclone_hub.model.calls import View

_VIEWS = {
    View.SUMMARY: "clone show",
    View.LOG: "clone logs",
    View.DIFF: "clone diff",
    View.CHANGES: "clone diff --stat",
    View.FILE: "clone cat",
}
_RENAMED = {"get": "clone show", "attach": "--attach", "repository": "--repo"}
_POSITIONAL = ("id", "task", "text", "question", "path")
_NOT_TYPED = ("view", "name", "data", "offset", "size")


def option_for(argument: str) -> str:
    return _RENAMED.get(argument) or f"--{argument.replace('_', '-')}"


_WORDS = {
    **{
        f"`{each.name}`": each.name.upper()
        if each.name in _POSITIONAL
        else f"`{option_for(each.name)}`"
        for arguments in ARGUMENTS.values()
        for each in arguments
        if each.name not in _NOT_TYPED
    },
    **{f"`{name}`": f"`{_RENAMED.get(name, f'clone {name}')}`" for name in ARGUMENTS},
    **{f"the view `{view}`": f"`{command}`" for view, command in _VIEWS.items()},
    **{f"view `{view}`": f"`{command}`" for view, command in _VIEWS.items()},
    'with request_id "': 'with --request-id "',
    'pass node "': 'pass --node "',
}
_ANY = re.compile("|".join(map(re.escape, _WORDS)))
# A page is the clone's own text, but for this heading of `changes`. Its lists are indented.
_HEADING = re.compile(r"^Ignored paths that .*", re.MULTILINE)


def for_a_terminal(message: str) -> str:
    return _ANY.sub(lambda found: _WORDS[found[0]], message)


def changes_for_a_terminal(page: str) -> str:
    return _HEADING.sub(lambda heading: for_a_terminal(heading[0]), page)
