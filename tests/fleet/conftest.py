import attrs
import pytest

from shadowclone_hub.agents.kind import Mode
from tests.support.commands import Phone, join
from tests.support.own_node import OwnNode
from tests.support.puppet import set_up_puppet
from tests.support.simulation import simulation


@pytest.fixture
async def sim(tmp_path):
    """The test must also take `autojump_clock`, which counts only as a test's own argument."""
    async with simulation(tmp_path) as made:
        yield made


@attrs.frozen
class Fleet:
    desk: OwnNode
    laptop: OwnNode
    phone: Phone

    def follow(self, source, task):
        return self.phone.start(task, node="desk", **{"from": source})


@pytest.fixture
def fleet(new_owner):
    """A hub and a joined laptop as processes, each with a checkout of one project."""
    desk, laptop = OwnNode(new_owner("desk")), OwnNode(new_owner("laptop"))
    set_up_puppet(desk.owner)
    set_up_puppet(laptop.owner)
    desk.register(remembered_commands=("touch a",))
    desk.configure(name="desk")
    laptop.owner.git(laptop.owner.user_home, "clone", "-q", desk.repository)
    laptop.register(laptop.owner.user_home / "project", mode=Mode.UNRESTRICTED)
    desk.owner.serve()
    join(laptop.owner, "laptop", desk.owner, desk.owner.url)
    laptop.owner.spawn("link")
    with desk.db, laptop.db, Phone.of(desk.owner, desk.owner.url) as phone:
        phone.wait_for_node("laptop")
        yield Fleet(desk, laptop, phone)
