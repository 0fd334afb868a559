import pytest


@pytest.fixture(scope="module")
def open_chat(tmp_path_factory):
    from tests.board.chat import chat_app  # slow to import

    with chat_app(tmp_path_factory.mktemp("chromium")) as opener:
        yield opener
