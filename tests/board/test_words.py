"""What the board repeats of the node's own rules."""

import re

from shadowclone_hub import board
from shadowclone_hub.clones.store import answers
from shadowclone_hub.tools.results import QuestionKind


def test_the_board_knows_each_word_that_approves_a_plan():
    words = re.search(r"const APPROVAL = .*\((.*)\)", board.PAGE)[1].split("|")
    assert set(words) == set(answers._SYNONYMS[QuestionKind.PLAN])
