import pkgutil

import pytest

# Each host's subclass of `Board`, by name, since Playwright is slow to import.
HOSTS = {"chat": "tests.board.chat:ChatBoard", "app": "tests.board.app:AppBoard"}


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    from tests.board.driver import chromium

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
