import contextlib
import itertools
import pkgutil

import pytest

from shadowclone_hub.base.clock import utc_now
from tests.board.staged import StagedMachine
from tests.support.commands import Phone
from tests.support.hub import ServedHub
from tests.support.owner import Owner
from tests.support.previews import APP_COMMAND, APP_FILES
from tests.support.puppet import set_up_puppet

# Each host's subclass of `Board`, by name, since Playwright is slow to import.
HOSTS = {"chat": "tests.board.chat:ChatBoard", "app": "tests.board.app:AppBoard"}
_NUMBERS = itertools.count()


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    from tests.support.browser import chromium

    with chromium(tmp_path_factory.mktemp("chromium")) as launched:
        yield launched


@pytest.fixture
def page(browser):
    from tests.board.driver import phone_page

    with phone_page(browser) as opened:
        yield opened


@pytest.fixture(params=HOSTS)
def board(request, page):
    """The board in each host. A test calls `sign_in`, and then `show`."""
    return pkgutil.resolve_name(HOSTS[request.param])(page)


@pytest.fixture
def chat(page, staged_hub):
    """The board in a chat, signed in, for what is the same in each host or only in a chat."""
    board = pkgutil.resolve_name(HOSTS["chat"])(page)
    board.sign_in(staged_hub)
    return board


@pytest.fixture
def machine():
    return StagedMachine()


@pytest.fixture
def staged_hub(tmp_path, machine):
    with ServedHub(tmp_path / "hub", machine=machine, clock=utc_now) as served:
        yield served


@pytest.fixture(scope="module")
def desk(tmp_path_factory):
    """An owner with a hub's process, which a file's tests share."""
    with contextlib.closing(Owner(tmp_path_factory.mktemp("desk") / "desk")) as owner:
        set_up_puppet(owner)
        owner.serve()
        yield owner


@pytest.fixture(scope="module")
def phone(desk):
    """Another client, which starts clones and sees what became of them."""
    with Phone.of(desk, desk.url) as signed_in:
        yield signed_in


@pytest.fixture
def project(desk):
    """The name of a repository there for this test alone. Its origin is that name with .git."""
    name = f"project{next(_NUMBERS)}"
    path = desk.repository(name, files={".gitignore": "out/\n", "old": "gone\n", **APP_FILES})
    origin = desk.folder / f"{name}.git"
    desk.git(desk.folder, "clone", "-q", "--bare", path, origin)
    desk.git(path, "remote", "add", "origin", origin)
    options = ("--publish", "--merge", "--check", "true", "--preview", APP_COMMAND)
    desk.set_up("repo", "add", path, "--name", name, "--mode", "ask", *options)
    return name
