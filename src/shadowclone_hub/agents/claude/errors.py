"""What the error of a turn means."""

import attrs

from shadowclone_hub.agents.driver import Ended, Json, Outcome, failed, limited, logged_out
from shadowclone_hub.agents.shapes import count, moment, text_at, texts_at, value_at

# Claude Code says this as it deletes a refresh token that was refused for good.
_LOGIN_IS_DEAD = "session expired and could not be refreshed"


@attrs.define
class ClaudeErrors:
    """Remembers what led up to a failed result, which alone does not say why it failed."""

    key_expires: bool  # a new launch gets a new key
    login_renews: bool  # it began with a refresh token
    _spent_limit: Json | None = attrs.field(default=None, init=False)
    _last_error: object = attrs.field(default=None, init=False)
    _model_answered: bool = attrs.field(default=False, init=False)

    def note_answer(self, error: object) -> None:
        """Note a message of the model's, or the API's error that Claude Code words as one."""
        self._last_error = error
        if not error:
            self._model_answered = True

    def note_limit(self, limit: Json) -> None:
        """Note whether the login's usage limit is spent."""
        self._spent_limit = limit if text_at(limit, "status") == "rejected" else None

    def ending_of(self, result: Json) -> Ended:
        """Say how a turn ended whose result is an error."""
        words = _words_of(result)
        error = self._last_error
        api_error = result.get("api_error")
        if (
            result.get("terminal_reason") in ("prompt_too_long", "blocking_limit")
            or api_error == "request_too_large"
            or words.startswith("Prompt is too long")
        ):
            return failed(words, Outcome.TOO_LONG)
        if error == "billing_error" or (self._spent_limit and error in ("rate_limit", None)):
            return limited(moment(value_at(self._spent_limit, "resetsAt")), words)
        # With no status, the API never answered, or its stream was cut.
        cut = error == "unknown" and result.get("api_error_status") is None
        if cut or error in ("rate_limit", "server_error", "overloaded"):
            return failed(words, Outcome.PASSING_ERROR)
        if error != "authentication_failed" and api_error != "no_credential":
            return failed(words)
        if self.login_renews and api_error != "no_credential" and _LOGIN_IS_DEAD not in words:
            advice = "If that lasts, run `claude auth login` on this node"
            cause = f"its login could not be renewed ({words[:400].rstrip('.')}). {advice}"
            return failed(cause, Outcome.PASSING_ERROR)
        if not self.key_expires:
            return logged_out("Claude Code", "run `claude auth login`")
        # A key that never worked would be refused again, in a loop.
        outcome = Outcome.RESTART if self._model_answered else Outcome.FAILED
        return failed(f"the key from its settings' helper was refused ({words})", outcome)


def retry_cause(retry: Json) -> str:
    """Word why Claude Code tries its model's API again."""
    status = count(retry.get("error_status"))
    cause = f"HTTP {status}" if status else "no answer"
    return f"{cause}, try {count(retry.get('attempt'))} of {count(retry.get('max_retries'))}"


def _words_of(result: Json) -> str:
    if words := text_at(result, "result", optional=True):
        return words
    return " ".join(texts_at(result, "errors", optional=True) or [text_at(result, "subtype")])
