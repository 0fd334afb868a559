"""Hides secrets in what a clone wrote, before it leaves the node."""

from collections.abc import Iterable, Mapping

from shadowclone_hub.model.secret_rule import (
    KEY_LINE,
    KEY_SHAPES,
    PRIVATE_KEY,
    URL_PASSWORD,
    is_plain,
    is_secret,
    plain_pattern,
    secrets_of,
    spellings,
)

MASK = "[masked]"


class Masker:
    """Masks text that is shaped like a key, and each of `secrets`."""

    def __init__(
        self, environment: Mapping[str, str], given: Iterable[str] = (), public: Iterable[str] = ()
    ) -> None:
        """Learn the secrets: those `given` and those of `environment`, but none that is `public`.

        In an environment, only a telling name makes a secret, since it has many random values.
        """
        named = {name: value for name, value in environment.items() if is_secret(name)}
        self.secrets = frozenset({*secrets_of(named), *given} - {*public})
        self._plain = {each: plain_pattern(each) for each in self.secrets if is_plain(each)}
        spelt = {text for each in self.secrets - self._plain.keys() for text in spellings(each)}
        self._texts = sorted(spelt, key=len, reverse=True)

    def __call__(self, text: str) -> str:
        """Return the text with each secret replaced by `MASK`."""
        for secret in self._texts:
            text = text.replace(secret, MASK)
        text = PRIVATE_KEY.sub(lambda key: key[1] + KEY_LINE.sub(MASK, key[2]), text)
        text = KEY_SHAPES.sub(MASK, URL_PASSWORD.sub(rf"\1{MASK}", text))
        for secret, pattern in self._plain.items():
            if secret in text:
                text = pattern.sub(MASK, text)
        return text
