"""The secrets in the files that .worktreeinclude brings."""

import contextlib
import hashlib
import io
import re
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePosixPath

import attrs
from dotenv.parser import parse_stream

from shadowclone_hub.base.text import decode
from shadowclone_hub.model.secret_rule import SHORTEST_SECRET, secrets_in, shaped_like_keys

MOST_READ_BYTES = 256 * 1024
# Installed or built files hold nobody's secret, and many names that look like one.
_NOT_SETTINGS = re.compile(
    r"(^|/)(node_modules|\.?venv|site-packages|vendor|dist|build|target)/"
    r"|([.-]lock(\.json|\.yaml)?|\.sum)$"
)
_DOTENV_FILE = re.compile(r"\.env.*|.*\.env|\.dev\.vars|\.flaskenv")
# In these, a value without quotes is an expression.
_CODE_FILE = re.compile(r".*\.([cm]?[jt]sx?|py|php|rb|go|java|kts?|gradle|swift|exs?|cs|rs|dart)")
_NAME = r"(?<![\w.-])([\w.-]{1,100})"
_QUOTED_PAIR = re.compile(
    rf"""{_NAME}["']?\]?\s{{0,9}}(?:=>|[:=,])\s{{0,9}}(["'])(.{{1,4000}}?)\2"""
)
_BARE_VALUE = r"""([^\s"'{\[$].*)"""
_BARE_PAIRS = (
    re.compile(rf"^[ \t]*(?:export |- \b)?([^\s=]{{1,200}})[ \t]*=[ \t]*{_BARE_VALUE}", re.M),
    re.compile(rf"^[ \t-]{{0,80}}([\w.-]{{1,100}}):[ \t]+{_BARE_VALUE}", re.M),
    re.compile(r"""^[ \t]*- ["']([\w.-]{1,100})=([^$].*)["']$""", re.M),  # a Compose file's list
    re.compile(r'(?:key|name)="([\w.:-]{1,100})" +value="([^"\n]{1,8000})"'),  # XML
    re.compile(r"<([\w.-]{1,100})>([^<\n]{1,8000})</"),  # XML
    re.compile(r"\b(password) +(\S+)$", re.M),  # .netrc
)


@attrs.frozen
class Private:
    """What the included files hold that must not be shown or published."""

    secrets: set[str] = attrs.field(repr=False)
    files: dict[str, str]  # each one's path, by the SHA-256 of its content


def read_included_secrets(checkout: Path, included: Iterable[str]) -> Private:
    """Return the secrets in the included files, and each file's path by its hash. It blocks.

    It reads the owner's checkout, since an agent can change the workspace's copies.
    """
    private = Private(set(), {})
    for path, content in _small_files(checkout, included):
        private.files[hashlib.sha256(content).hexdigest()] = path
        text = re.sub(r"\r\n?", "\n", as_text(content))
        private.secrets.update(shaped_like_keys(text))
        for name, value in _pairs(PurePosixPath(path).name, text):
            private.secrets.update(secrets_in(name, value))
    return private


def as_text(content: bytes) -> str:
    """Decode a file for searching. Without its zeros, UTF-16 reads as well as UTF-8."""
    return decode(content.replace(b"\0", b""), "ignore")


def _small_files(checkout: Path, included: Iterable[str]) -> Iterator[tuple[str, bytes]]:
    """Yield the path and content of each included file that may hold settings."""
    for path in included:
        file = checkout / path
        with contextlib.suppress(OSError):  # then no workspace gets it either
            is_small = file.is_file() and SHORTEST_SECRET <= file.stat().st_size <= MOST_READ_BYTES
            if is_small and not _NOT_SETTINGS.search(path):
                yield path, file.read_bytes()


def _pairs(file_name: str, text: str) -> Iterator[tuple[str, str]]:
    """Yield the names and values that a file of settings holds."""
    if re.fullmatch(r"[^\s=]+=*", text.strip()):  # one bare value, as in master.key
        yield file_name, text
    elif _DOTENV_FILE.fullmatch(file_name):
        # A key that was put aside as a comment is a key all the same.
        uncommented = re.sub(r"(?m)^[ \t]*#+[ \t]*(?=(export )?\w+=)", "", text)
        for binding in parse_stream(io.StringIO(uncommented)):
            if binding.error:
                yield from _loose_pairs(file_name, binding.original.string)
            elif binding.key and binding.value and not binding.value.startswith(("${", "$(")):
                yield binding.key, binding.value
    else:
        yield from _loose_pairs(file_name, text)


def _loose_pairs(file_name: str, text: str) -> Iterator[tuple[str, str]]:
    """Yield whatever looks like a name and its value, in JSON, YAML, TOML, INI, XML or code."""
    pairs = [(name, value) for name, _, value in _QUOTED_PAIR.findall(text)]
    if not _CODE_FILE.fullmatch(file_name):
        bare = (pair for pattern in _BARE_PAIRS for pair in pattern.findall(text))
        pairs += [(name, value.partition(" #")[0]) for name, value in bare]
    for name, value in pairs:
        # Outside a .env, `key` mostly names an entry. Its value still counts if it is random.
        yield "value" if name.lower() == "key" else name, value
