"""The one rule that says what a secret is, by a value's name and its shape.

Masking hides what it finds, and publishing refuses it. Text that a clone's base already holds is
no secret, which callers decide, since it takes git.
"""

import base64
import json
import re
from collections.abc import Iterator, Mapping
from urllib.parse import quote, unquote

from shadowclone_hub.base.secret import TOKEN_PREFIX

# A shorter value, such as the 1 of a switch, would be found in any text.
SHORTEST_SECRET = 6
_SHORTEST_ENCODED = 12

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_PASSWORD_WORD = re.compile(r".*pass(w.*|phrase|code)|(?!by|com|ask).*(?<!ask)pass|pwd?|pin")
_SECRET_WORD = re.compile(
    r"(?!mon|tur|hot).*keys?|.*token(?!iz).*|.*secret.*|.*webhooks?|auth|authorization|bearer|cookie"
    r"|credentials?|creds|dsn|pat|salt|signature"
)
# A name that ends in one of these describes a secret, and does not hold it.
_ABOUT_WORD = re.compile(
    r"algorithm|backend|cmd|command|dir|domain|email|enabled|endpoint|expiry|file|format|helper"
    r"|host|id|issuer|length|method|mode|name|path|policy|prefix|provider|region|sock|ttl|type"
    r"|ur[il]s?|user|username|version"
    r"|audience|callback|domains|hosts|origins?|page|redirect|route|scopes?|timeout"
)
# These look random, and are no secret unless the rest of the name says so.
_PUBLIC_WORD = re.compile(r"checksum|commit|digest|hash|id|integrity|model|rev|sha|tag|version")
_PLAIN = re.compile(r"[-+]?[0-9][0-9._,]{0,18}|[A-Za-z][a-z]{0,14}|[A-Z]{1,15}")
_PATH = re.compile(r"(~|\.\.?|/[A-Z]?[a-z]+)/")
_LONG_RUNS = (re.compile(r"[\w+=-]{16,}", re.ASCII), re.compile(r"[\w+/=-]{32,}", re.ASCII))
# Within a value: a URL's password with any punctuation, and a part of a connection string or query.
_ANY_URL_PASSWORD = re.compile(r"://[^\s:/@]{0,100}:(?![{<]|\$[{(]|\$[A-Z_]+@)([^\s/?]{1,200})@")
_INNER_PAIR = re.compile(r"""(?<![\w.-])([\w.-]{1,100})=(?![${<])([^\s;&"']{1,1000})""")
_TURN = re.compile(r"(?<=[0-9])[A-Za-z]|(?<=[A-Za-z])[0-9]|(?<=[a-z])[A-Z]")

# The start of a word, which may follow an escaped line break or a terminal's colour.
WORD_START = r"(?:(?<![A-Za-z0-9])|(?<=\\[nrt])|(?<=[0-9\[]m))"
# No shape holds a space or a shell's punctuation, so a mask cannot hide part of a command.
KEY_SHAPES = re.compile(
    rf"{TOKEN_PREFIX}[\w-]{{43}}"
    rf"|{WORD_START}(?:"
    r"sk-[\w-]{20,}"  # Anthropic, OpenAI
    r"|[sr]k_(?:live|test)_\w{16,}"  # Stripe
    r"|gh[pousr]_\w{30,}|github_pat_\w{30,}|glpat-[\w-]{20,}"
    r"|(?:AKIA|ASIA)[A-Z0-9]{16}|AIza[\w-]{35}|ya29\.[\w-]{20,}"  # AWS, Google
    r"|xox[abeprs]-[\w-]{10,}|npm_\w{36}|pypi-[\w-]{50,}|hf_\w{30,}|tskey-[\w-]{20,}|tk_\w{29}"
    r"|(?<![_-])eyJ[\w-]{8,2000}\.eyJ[\w-]{8,}\.[\w-]{8,}"  # JWT
    r")",
    re.ASCII,
)
# Each shape holds one of these, which are far quicker to look for.
_SHAPE_SIGN = re.compile(
    r"sch_|sk-|k_|gh[pousr]_|github_pat_|glpat-|AKIA|ASIA|AIza|ya29\.|xox|npm_|pypi-|hf_|tskey-|eyJ"
)
_LONGEST_SHAPE = 16_000
URL_PASSWORD = re.compile(r"(://[\w.%+-]{0,100}:)([\w.%+~=!-]{1,200})(?=@)", re.ASCII)
PRIVATE_KEY = re.compile(
    r"(-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----)((?:(?!-----END)[\w\s+/=\\:,-]){1,16000})"
)
KEY_LINE = re.compile(r"[A-Za-z0-9+/=]{20,}")


def is_secret(name: str) -> bool:
    """Say whether a variable's name alone suggests a secret."""
    return any(_PASSWORD_WORD.fullmatch(w) or _SECRET_WORD.fullmatch(w) for w in _words(name))


def is_plain(value: str) -> bool:
    """Say whether a value is a number or a word, which may well stand in a text by chance."""
    return _PLAIN.fullmatch(value) is not None


def secrets_of(variables: Mapping[str, str]) -> set[str]:
    """Return the secrets in the values of these variables."""
    return {secret for name, value in variables.items() for secret in secrets_in(name, value)}


def secrets_in(name: str, value: str) -> set[str]:
    """Return the parts of a variable's value that are secret.

    Each is on one line, since a diff puts a sign before each line.
    """
    found = _secrets_under(name, value)
    for inner_name, inner_value in _INNER_PAIR.findall(value):
        if is_secret("".join(_words(inner_name)[-1:])):
            found |= _secrets_under(inner_name, inner_value)
    return found


def _secrets_under(name: str, value: str) -> set[str]:
    """Return the secrets in a value, by its own name alone and not those of pairs inside it."""
    words = _words(name) or [""]
    is_about = _ABOUT_WORD.fullmatch(words[-1]) and "webhook" not in words[-2:-1]
    holds_password = not is_about and any(map(_PASSWORD_WORD.fullmatch, words))
    holds_secret = not is_about and is_secret(name)
    may_be_random = is_secret(name) or not _PUBLIC_WORD.fullmatch(words[-1])
    found = set(shaped_like_keys(value))
    for password in _ANY_URL_PASSWORD.findall(value):
        found |= {password, unquote(password)}
    for line in map(str.strip, value.splitlines()):
        if line.startswith("-----"):  # the frame of a PEM file
            continue
        is_path = _PATH.match(line)
        if holds_password or (holds_secret and not is_path and not is_plain(line)):
            found.add(line)
        if may_be_random and not is_path:
            found.update(_random_runs(line))
    return {secret for secret in found if len(secret) >= SHORTEST_SECRET}


def shaped_like_keys(text: str) -> Iterator[str]:
    """Yield well-known kinds of key, the lines of private keys, and passwords in URLs."""
    searched = 0
    for sign in _SHAPE_SIGN.finditer(text):
        for start in (sign.start() - 1, sign.start()):
            if start >= searched and (key := KEY_SHAPES.match(text, start, start + _LONGEST_SHAPE)):
                searched = key.end()
                yield key[0]
    for _, body in PRIVATE_KEY.findall(text):
        yield from KEY_LINE.findall(body.replace("\\n", "\n"))
    for _, password in URL_PASSWORD.findall(text):
        if len(password) >= SHORTEST_SECRET and not is_plain(password):
            yield password


def spellings(secret: str) -> set[str]:
    """Return a secret as it is, and as JSON, a URL and base64 would write it."""
    data = secret.encode(errors="replace")
    found = {secret, json.dumps(secret)[1:-1], quote(data, safe="")}
    if len(data) >= _SHORTEST_ENCODED and not is_plain(secret):
        # Base64 takes three bytes at a time, so it depends on what stands before.
        for skipped in range(3):
            whole = (len(data) - skipped) // 3 * 3
            found.add(base64.b64encode(data[skipped : skipped + whole]).decode())
    return found


def plain_pattern(secret: str) -> re.Pattern[str]:
    """Make a pattern for a plain secret that stands alone, not in a longer word or number."""
    return re.compile(rf"{WORD_START}{re.escape(secret)}(?![A-Za-z0-9])")


def _words(name: str) -> list[str]:
    """Split a variable's name into its words, in lower case."""
    if name in ("PWD", "OLDPWD"):  # a shell's folders
        return ["dir"]
    return [word.lower() for word in _WORD.findall(name)]


def _random_runs(text: str) -> Iterator[str]:
    """Yield the long stretches of a text that look random.

    Random text turns often between digits, small letters and capitals. Words seldom do.
    """
    for pattern in _LONG_RUNS:
        for run in pattern.findall(text):
            if len(_TURN.findall(run)) * 4 >= len(run):
                yield run
