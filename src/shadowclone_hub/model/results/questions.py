"""What a clone asks its owner."""

from collections.abc import Iterable
from enum import StrEnum

import attrs
from attrs.validators import matches_re

from shadowclone_hub.model import bounded
from shadowclone_hub.model.sizes import clip, leading

# A permission that needs more is denied, since the owner could not read what they allow.
QUESTION_SIZE = 12_000
_ALL_QUESTIONS_SIZE = 14_300
SEE_REPORT = " … the view `report` has the whole of it [cut]"


class QuestionKind(StrEnum):
    """What a question asks for."""

    QUESTION = "question"
    PERMISSION = "permission"
    PLAN = "plan"


def _question_text(text: str) -> str:
    return clip(text, QUESTION_SIZE, SEE_REPORT)


@attrs.frozen(kw_only=True)
class Question:
    """Something that a clone waits for the owner to answer or decide."""

    id: str = attrs.field(validator=matches_re(r"q[a-z0-9]{6}"))
    kind: str = bounded.word()
    text: str = attrs.field(converter=_question_text)
    options: tuple[str, ...] = bounded.names(total=2000, each=200)
    multiple: bool = False  # an answer may choose several options
    cut: bool = attrs.field()  # this result has only its start

    @cut.default
    def _is_cut_in_every_result(self) -> bool:
        return self.is_cut

    @property
    def is_cut(self) -> bool:
        """Whether `get` shows only its start, and the view `report` the rest."""
        return self.text.endswith(SEE_REPORT)


def shown_questions(questions: Iterable[Question]) -> tuple[Question, ...]:
    """Keep the questions that fit. The others appear as earlier ones are answered."""
    return leading(questions, _ALL_QUESTIONS_SIZE)
