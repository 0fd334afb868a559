"""The board at /board, which signs in on the consent page as its owner would."""

from tests.board.driver import Board


class AppBoard(Board):
    def __init__(self, page):
        super().__init__(page)
        self.main = page.locator("main")
        self._links = []
        page.context.on("request", self._note_link)

    def sign_in(self, hub):
        self.url = f"{hub.url}/board"
        self.page.goto(self.url)
        self.approve(hub.pairing_code())

    def begin_sign_in(self):
        self.tap("Sign in")

    def approve(self, code):
        self.begin_sign_in()
        self.page.get_by_label("Pairing code").fill(code)
        # The board's first call, which comes once the tokens are stored.
        with self.page.expect_response("**/mcp"):
            self.page.keyboard.press("Enter")

    def show(self, id=None):
        self.page.goto(f"{self.url}?clone={id or ''}")

    def links(self):
        self.page.evaluate("0")  # lets Playwright deliver its events
        return self._links

    def _note_link(self, request):
        is_own = request.url.startswith(self.url.removesuffix("board"))
        if request.is_navigation_request() and not is_own and request.url not in self._links:
            self._links.append(request.url)
