"""Each action of the board, tapped in Chromium, on a hub's process with real clones."""

import base64
import contextlib
import io
import json
import random
import re

import pytest
from PIL import Image
from playwright.sync_api import expect

from tests.board.chat import VERSIONS
from tests.board.staged import png
from tests.support.agents import set_up_agent
from tests.support.commands import Phone, join
from tests.support.model import Say, Use
from tests.support.puppet import HOLD, set_up_puppet
from tests.support.waiting import until

pytestmark = pytest.mark.programs

MARKUP = "<img src=x onerror=alert(1)>"
COLOUR = {
    "question": "Which colour?",
    "header": "Colour",
    "multiSelect": False,
    "options": [{"label": "Red", "description": "Warm"}, {"label": "Blue", "description": "Cool"}],
}


@contextlib.contextmanager
def signed_in(owner, open_chat, version=VERSIONS[-1]):
    """Gives the chat's model, which starts clones and sees what became of them, and the chat."""
    url = owner.url
    with Phone.of(owner, url) as model, open_chat(url, model.client.access_token, version) as chat:
        yield model, chat


def refresh_until(board, words):
    until(lambda: words in board.main.text_content() or board.tap("Refresh"), repr(words))


@pytest.fixture
def project(owner):
    set_up_puppet(owner)
    path = owner.repository(files={".gitignore": "out/\n"})
    origin = owner.folder / "origin.git"
    owner.git(owner.folder, "clone", "-q", "--bare", path, origin)
    owner.git(path, "remote", "add", "origin", origin)
    owner.set_up("repo", "add", path, "--mode", "ask", "--publish", "--check", "true")
    owner.serve()
    return path


@pytest.mark.parametrize("version", VERSIONS)
def test_a_clone_is_allowed_read_sent_more_published_and_archived(
    owner, project, open_chat, version
):
    (owner.folder / "chart.png").write_bytes(png(60, 36))
    task = f"""\
ask: echo '{MARKUP}' > allowed
ask: touch denied
ask: mkdir out
run: cp {owner.folder}/chart.png out/
say: {MARKUP}"""
    with signed_in(owner, open_chat, version) as (model, chat):
        id = model.start(task, title=f"Tidy {MARKUP}")
        board = chat.show()
        board.shows(f"echo '{MARKUP}' > allowed")
        board.button("Allow").dblclick()
        refresh_until(board, "touch denied")
        board.tap("Deny")
        refresh_until(board, "mkdir out")
        board.open("Tidy")
        board.tap("Always allow")
        chat.wait_until_model_is_told("always allowed the permission")
        model.reaches(id, "done")
        assert [call["text"] for call in chat.writes()] == ["allow", "deny", "always"]

        board.shows("Check passed")
        expect(board.main.locator("section", has_text="Report")).to_contain_text(MARKUP)
        board.tab("Diff")
        expect(board.main.locator("ins.line")).to_have_text([f"+{MARKUP}"])
        board.tab("Log")
        board.shows(f"agent: {MARKUP}")
        board.tab("Files")
        board.open("allowed")
        expect(board.main.locator("pre")).to_have_text(MARKUP)
        expect(board.main.locator("img")).to_have_count(0)
        board.tap("Back")
        board.tab("Changes")
        board.shows("+1 −0")
        board.open("out/")
        if board.main.locator("h1.path").text_content() == "out/":
            board.open("chart.png")
        expect(board.main.locator("img.picture")).to_have_js_property("naturalWidth", 60)

        chat.clear()
        board = chat.show("get", id=id)
        board.tap("Open")
        chat.page.evaluate("chat.loseAnswers = true")
        board.type("Give it more to do", "run: echo again >> twice")
        board.tap("Send")
        board.shows("Tap again")
        chat.page.evaluate("chat.loseAnswers = false")
        model.reaches(id, "done")
        note = expect(board.main.locator(".composer .note"))
        board.tap("Send")
        try:
            note.to_contain_text("Message sent. An earlier tap", timeout=20_000)
        except AssertionError:  # the page redraws as the clone ends, and a tap can miss
            board.tap("Send")
            note.to_contain_text("Message sent. An earlier tap")
        clone = model.reaches(id, "done")
        assert len(clone["messages"]) == 1

        board.tap("Publish")
        board.tap("Publish it")
        chat.wait_until_model_is_told(f"Clone {id}: published it.")
        origin = owner.folder / "origin.git"
        files = owner.git(origin, "ls-tree", "--name-only", clone["branch"]).split()
        assert files == [".gitignore", "allowed", "twice"]

        board.tap("Archive")
        chat.wait_until_model_is_told(f"Clone {id}: archived it.")
        assert model.call("list")["clones"] == []
        assert MARKUP not in "".join(chat.seen("contexts"))


@pytest.mark.parametrize("version", VERSIONS)
def test_a_plan_is_revised_approved_and_stopped_and_a_race_compared(
    owner, project, open_chat, version
):
    with signed_in(owner, open_chat, version) as (model, chat):
        id = model.start("say: The first plan.", kind="plan", title="Think")
        board = chat.show("get", id=id)
        board.shows("The first plan.")
        board.type("Or say what to change", "say: The second plan.")
        board.tap("Ask for a new plan")
        expect(board.main.locator(".prose")).to_have_text("The second plan.")
        board.type("Or say what to change", " Ok. ")
        expect(board.button("Ask for a new plan")).to_have_count(0)
        board.tap("Approve")
        chat.wait_until_model_is_told("approved the plan")
        assert model.reaches(id, "done")["kind"] == "change"

        board.tap("Open")
        board.type("Give it more to do", HOLD)
        board.tap("Send")
        board.tap("Stop")
        board.tap("Cancel")
        board.tap("Stop")
        board.tap("Stop it")
        chat.wait_until_model_is_told("stopped it")
        model.reaches(id, "stopped")
        operations = [call["operation"] for call in chat.writes()]
        assert operations == ["answer", "answer", "send", "stop"]

        model.start("run: echo hello > greeting", agents=["puppet", "puppet"], title="Greet")
        chat.clear()
        board = chat.show()
        refresh_until(board, "puppet ranks first")
        board.open("Race of 2")
        expect(board.main.locator(".rank")).to_have_text(["1", "2"])
        expect(board.main.get_by_text("Check passed")).to_have_count(2)
        board.button("Diff").first.tap()
        board.shows("+hello")


def pictures_in(request):
    """As either vendor's API carries them."""
    found = re.findall(r'(?:"data": "|;base64,)(/9j/[\w+/=]+)', json.dumps(request))
    return [Image.open(io.BytesIO(base64.b64decode(each))) for each in found]


def test_a_photo_reaches_claude_code_and_codex_on_a_joined_node(new_owner, model, open_chat):
    desk = new_owner("desk")
    laptop = new_owner("laptop")
    for agent in ("claude", "codex"):
        set_up_agent(laptop, agent, model)
    laptop.set_up("repo", "add", laptop.repository(), "--mode", "ask")
    hub = desk.serve()
    join(laptop, "laptop", desk, desk.url)
    laptop.spawn("link")
    hub.wait_for("node laptop is online")
    # Noise, so that it takes several parts, with a red corner to know it by.
    photo = Image.frombytes("L", (500, 250), random.Random(1).randbytes(125_000))
    file = io.BytesIO()
    photo = photo.convert("RGB").resize((2000, 1000))
    photo.paste("red", (0, 0, 400, 400))
    photo.save(file, "JPEG")

    with signed_in(desk, open_chat) as (chats_model, chat):
        for agent in ("claude", "codex"):
            asks = [Use("AskUserQuestion", {"questions": [COLOUR]})] * (agent == "claude")
            task = model.script(*asks, Say("Ready."), Say("A red corner."))
            id = chats_model.start(task, agent=agent, node="laptop")
            chats_model.reaches(id, "waiting" if asks else "done")
            chat.clear()
            board = chat.show("get", id=id)
            if asks:
                board.tap("Blue")
                chat.wait_until_model_is_told("answered the question")
                chats_model.reaches(id, "done")
                assert re.search(r"colour\W+Blue", model.heard.rpartition("Cool")[2])
            board.tap("Open")
            board.pick("notes.png", b"Not a picture")
            board.shows("not a picture that this browser can read")
            board.pick("holiday.jpg", file.getvalue(), "image/jpeg")
            board.type("Give it more to do", "What is in it?")
            board.button("Remove the photo").wait_for()
            board.tap("Send")
            chat.wait_until_model_is_told(f"Clone {id}: sent a message with 1 photo.")

            clone = chats_model.reaches(id, "done")
            [seen] = pictures_in(model.requests[-1])
            red, green, _ = seen.getpixel((20, 20))
            assert red > 200
            assert green < 50
            assert seen.width == 1568
            assert seen.height == 784
            assert clone["report"] == "A red corner."
            assert not (clone["changes"] or {}).get("files")
        assert sum(call["operation"] == "attach" for call in chat.writes()) > 2


def test_a_long_plan_has_approve_only_below_its_last_page(owner, project, open_chat):
    with signed_in(owner, open_chat) as (model, chat):
        id = model.start(f"say: {'Шаг. ' * 1400}The end.", kind="plan", title="Think")
        model.reaches(id, "waiting")
        board = chat.show("get", id=id)
        board.tap("Open")
        board.shows("Every turn")
        expect(board.button("Approve")).to_have_count(0)
        board.tap("Read it all")
        board.shows("Show more")
        expect(board.button("Approve")).to_have_count(0)
        board.tap("Show more")
        board.shows("The end.")
        board.tap("Approve")
        chat.wait_until_model_is_told("approved the plan")
        assert model.reaches(id, "done")["kind"] == "change"
        board.tap("Back")
        board.tap("Every turn")
        board.shows("Turn 1: puppet")
