"""Java reads its home from the user's account, which a test's home never is."""

import pytest

from shadowclone_hub.agents.kind import Mode
from tests.support.own_node import OwnNode
from tests.support.programs import program
from tests.support.puppet import set_up_puppet


@pytest.mark.programs
def test_java_is_told_of_the_home_that_it_can_write(owner):
    program("bwrap")
    set_up_puppet(owner)
    node = OwnNode(owner)
    with node.db:
        node.register(mode=Mode.SANDBOXED, check="printenv JAVA_TOOL_OPTIONS")
        output = node.finish("run: touch work")["check"]["output"]
    assert output == f'-Duser.home="{owner.user_home}"\n'
