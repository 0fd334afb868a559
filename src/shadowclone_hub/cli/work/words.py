"""Free text, such as a task, from the command line or from stdin."""

import re
import sys

import click

from shadowclone_hub.base.text import NOT_TEXT, exact_text, well_formed
from shadowclone_hub.model.calls import MAX_TEXT
from shadowclone_hub.model.refusal import Code, Refusal, invalid

# No option has a space in its name.
_SENTENCE = re.compile(r"-[^=\s]*\s+\S")
# Put in front, it keeps click from reading an option. No argument of a program can hold it.
_SHIELD = "\0"
# A character or a CRLF takes four bytes at most, and so does a byte order mark.
_MOST_BYTES = 4 * (MAX_TEXT + 1)


class TakesWords(click.Command):
    """A command whose arguments may begin with a dash, as "- Fix the login" does."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """Take a sentence for an argument, and say how to pass any other unknown option."""
        options = {spelling for each in self.params for spelling in each.opts}

        def is_sentence(word: str) -> bool:
            # "--kind question" in one piece is a script's mistake, and no task.
            return bool(_SENTENCE.match(word)) and word.split()[0].lower() not in options

        shielded = [_SHIELD + each if is_sentence(each) else each for each in args]
        try:
            rest = super().parse_args(ctx, shielded)
        except click.NoSuchOption as error:
            advice = "If it is part of your own words, put -- before them, and the options first."
            raise click.UsageError(f"{error.format_message()}\n{advice}", ctx) from None
        ctx.params = {name: _unshielded(value) for name, value in ctx.params.items()}
        return rest


def _unshielded(value: object) -> object:
    if isinstance(value, tuple):
        return tuple(map(_unshielded, value))
    return value.removeprefix(_SHIELD) if isinstance(value, str) else value


def typed_text(words: tuple[str, ...], what: str, *, optional: bool = False) -> str:
    """Return the words that were given, or else read the text from stdin."""
    if words == ("-",) or not (words or optional):
        return text_of_stdin(what)
    text = " ".join(words)
    if well_formed(text) != text:
        raise invalid(f"The {what} is not UTF-8. Set your terminal to UTF-8, and type it again.")
    return text


def text_of_stdin(what: str) -> str:
    """Read stdin to its end, or refuse what is too long or would be garbled."""
    if sys.stdin.isatty():
        click.echo(f"Type the {what}, then Ctrl-D:", err=True)
    data = sys.stdin.buffer.read(_MOST_BYTES + 1)
    if len(data) > _MOST_BYTES:
        message = f"The {what} on stdin is over the limit of {MAX_TEXT:,} characters. Shorten it."
        raise Refusal(Code.LIMIT, message)
    text = exact_text(data)
    if text is None:
        raise invalid(f"The {what} on stdin is {NOT_TEXT}")
    return text
