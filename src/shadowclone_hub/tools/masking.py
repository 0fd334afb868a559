"""Hides secrets in what a clone wrote, before it leaves the node."""

import json
import re
from collections.abc import Mapping

from shadowclone_hub.base.secret import TOKEN_PREFIX

MASK = "[masked]"
_SECRET_NAME = re.compile("KEY|TOKEN|SECRET|PASSW", re.IGNORECASE)
# Shorter values, such as the 1 of a switch, would mask ordinary text.
_SHORTEST_VALUE = 6

# No shape holds a space or a shell's punctuation, so a mask cannot hide part of a command.
_KEY_SHAPES = re.compile(
    rf"{TOKEN_PREFIX}[\w-]{{43}}"
    # At the start of a word, which may follow an escaped line break or a terminal's colour.
    r"|(?:(?<![A-Za-z0-9])|(?<=\\[nrt])|(?<=[0-9\[]m))(?:"
    r"sk-[\w-]{20,}"  # Anthropic, OpenAI
    r"|[sr]k_(?:live|test)_\w{16,}"  # Stripe
    r"|gh[pousr]_\w{30,}|github_pat_\w{30,}|glpat-[\w-]{20,}"
    r"|(?:AKIA|ASIA)[A-Z0-9]{16}|AIza[\w-]{35}|ya29\.[\w-]{20,}"  # AWS, Google
    r"|xox[abeprs]-[\w-]{10,}|npm_\w{36}|pypi-[\w-]{50,}|hf_\w{30,}|tskey-[\w-]{20,}|tk_\w{29}"
    r"|(?<![_-])eyJ[\w-]{8,2000}\.eyJ[\w-]{8,}\.[\w-]{8,}"  # JWT
    r")",
    re.ASCII,
)
_URL_PASSWORD = re.compile(r"(://[\w.%+-]{1,100}:)[\w.%+~=-]{1,200}(?=@)", re.ASCII)
_PRIVATE_KEY = re.compile(
    r"(-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----)((?:(?!-----END)[\w\s+/=\\:,-]){1,16000})"
)
_KEY_LINE = re.compile(r"[A-Za-z0-9+/=]{20,}")


def is_secret(variable: str) -> bool:
    return _SECRET_NAME.search(variable) is not None


class Masker:
    def __init__(self, environment: Mapping[str, str]) -> None:
        # Line by line, since a diff or a log puts marks between the lines of a value.
        values = {
            spelling
            for name, value in environment.items()
            if is_secret(name)
            for line in map(str.strip, value.splitlines())
            for spelling in (line, json.dumps(line)[1:-1])
            if len(line) >= _SHORTEST_VALUE
        }
        self._values = sorted(values, key=len, reverse=True)

    def __call__(self, text: str) -> str:
        for value in self._values:
            text = text.replace(value, MASK)
        text = _PRIVATE_KEY.sub(lambda key: key[1] + _KEY_LINE.sub(MASK, key[2]), text)
        return _KEY_SHAPES.sub(MASK, _URL_PASSWORD.sub(rf"\1{MASK}", text))
