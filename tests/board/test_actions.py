"""Each action of the board, tapped in Chromium, on a hub's process with real clones."""

import base64
import io
import json
import random
import re

import pytest
from PIL import Image
from playwright.sync_api import expect

from tests.board.chat import ChatBoard
from tests.board.staged import png
from tests.support.agents import set_up_agent
from tests.support.commands import Phone, join
from tests.support.model import Say, Use
from tests.support.puppet import HOLD, prompts_of
from tests.support.waiting import until

pytestmark = pytest.mark.programs

FINDING = {"path": "notes", "line": 1, "severity": "high", "text": "It is too curt."}
COLOURS = {
    "question": "Which colours?",
    "header": "Colours",
    "multiSelect": True,
    "options": [{"label": name, "description": "Nice"} for name in ("Red", "Green", "Blue")],
}


def saying(text):
    """A line of the puppet's script that says this text, which may have several lines."""
    update = {"sessionUpdate": "agent_message_chunk", "content": {"type": "text", "text": text}}
    message = {"jsonrpc": "2.0", "method": "session/update", "params": {"update": update}}
    return f"raw: {json.dumps(message).encode()!r}"


def test_a_task_is_started_allowed_corrected_undone_published_and_merged(
    desk, project, phone, board
):
    board.sign_in(desk)
    board.show()
    board.tap("New task")
    board.select("Repository", project)
    board.type("Task", "ask: touch denied\nask: touch late\nask: echo one > notes\nsay: **Done.**")
    board.tap("Start")
    expect(board.main.locator(".command")).to_have_text("touch denied")
    [id] = [clone["id"] for clone in phone.call("list", repository=project)["clones"]]
    board.type("Add a note (optional)", "Not that one.")
    board.tap("Deny")
    expect(board.main.locator(".command")).to_have_text("touch late")
    with board.holding("holdReads"):
        phone.allow(phone.clone(id))
        board.tap("Deny")
        expect(board.main.locator(".question", has_text="touch late")).to_contain_text(
            "Already allowed"
        )
    board.tap("Remember for the repository")
    expect(board.main.locator(".pill")).to_have_text("Done")
    assert "Not that one." in prompts_of(desk, id).read_text()
    listed = desk.json_here("repo", "list")
    assert "echo one > notes" in json.dumps([each for each in listed if each["name"] == project])

    board.tab("Changes")
    board.tap("Comment on line 1")
    board.type("Your comment", "Spell it out.")
    board.tap("Add comment")
    board.type("Message", "run: echo again >> twice")
    board.lose_answers()
    board.tap("Send")
    board.shows("may or may not have happened")
    board.lose_answers(False)
    board.tap("Send")  # while the clone works, or just as it ends
    board.shows("An earlier tap had gone through")
    [message] = [each for each in phone.reaches(id, "done")["messages"] if "twice" in each["text"]]
    assert "notes:1\nSpell it out." in message["text"]

    board.tab("Turns")
    # The tab first shows the turns as they were last read.
    turns = phone.call("get", id=id, view="turns")["turns"]
    expect(board.button("Its changes")).to_have_count(len(turns))
    board.button("Its changes").first.tap()
    expect(board.main.locator("ins.text")).to_have_text(["again"])
    board.tab("Overview")
    board.shows("3 files changed")  # "Done" alone may be from before the message
    expect(board.main.locator(".pill")).to_have_text("Done")
    expect(board.main.locator(".prose", has_text="Spell it out.")).to_have_text(
        "run: echo again >> twice\n\nnotes:1\nSpell it out."
    )
    board.choose("Undo the last turn")
    board.tap("Go there")
    board.shows("2 files changed")
    expect(board.main.locator(".pill")).to_have_text("Done")
    board.tap("Publish")
    board.tap("Publish it")
    expect(board.main.locator(".standing")).to_contain_text("Published")
    board.tap("Merge")
    board.tap("Merge it")
    expect(board.main.locator(".pill")).to_have_text("Merged")
    files = desk.git(desk.folder / f"{project}.git", "ls-tree", "--name-only", "HEAD").split()
    assert {"notes", "late", "denied", "twice"} & set(files) == {"notes", "late"}
    board.choose("Archive")
    board.shows("A message brings it back")
    assert phone.clone(id)["archived"]


def test_work_is_run_previewed_reviewed_renamed_and_discarded(desk, project, phone, board):
    id = phone.start("run: echo one > notes", repository=project)
    phone.reaches(id, "done")
    board.sign_in(desk)
    board.show(id)
    board.choose("Run a command")
    board.tap("Run the check")
    board.shows("The last run ended with status 0")
    board.tap("Preview")
    board.tap("Always in this clone")
    board.shows("The preview is running")
    board.tap("Open the preview")
    assert until(board.links)[0].startswith("http://127.0.0.1:")
    board.tap("End the preview")
    board.tap("Stop it")
    board.shows("Stopped.")

    findings = saying(f"```json\n{json.dumps([FINDING])}\n```")
    board.choose("Ask for a review")
    board.type("What to look at (optional)", f"Look.\n{findings}")
    board.tap("Start the review")
    board.tap("Pass 1 on to the author")
    board.tap("Send")
    board.shows("Message sent.")
    assert "notes:1\nIt is too curt." in phone.reaches(id, "done")["messages"][-1]["text"]

    board.choose("Rename")
    board.type("Title", "Notes")
    board.tap("Save")
    expect(board.main.locator("h1")).to_have_text("Notes")
    expect(board.main.locator(".pill")).to_have_text("Done")
    board.choose("Discard its work")
    expect(board.main.get_by_role("dialog")).to_contain_text(phone.clone(id)["branch"])
    assert not re.search("owner|data", board.main.get_by_role("dialog").text_content())
    assert not phone.clone(id)["archived"]
    board.tap("Yes, go ahead")
    expect(board.main.locator("[data-code=discarded]")).to_be_visible()


def test_a_long_plan_is_read_to_its_end_revised_approved_and_stopped(desk, project, phone, page):
    id = phone.start(f"say: {'A step. ' * 1875}The end.", kind="plan", repository=project)
    phone.reaches(id, "waiting")
    board = ChatBoard(page)
    board.sign_in(desk)
    board.show()
    board.button("Read it all").wait_for()
    expect(board.button("Approve")).to_have_count(0)
    board.tap("Read it all")
    board.button("Approve").wait_for()
    assert "The end." in board.main.locator(".question").text_content()
    board.type("A note, or what to change", "Looks good\nsay: The second plan.")
    board.tap("Ask for a new plan")
    expect(board.main.locator(".question .markdown")).to_have_text("The second plan.")
    board.type("A note, or what to change", HOLD)
    board.tap("Approve")
    board.shows("Approved.")
    board.tab("Changes")
    expect(board.file("holding")).to_be_visible()
    board.choose("Stop")
    board.tap("Stop it")
    board.shows("Stopped.")
    assert phone.reaches(id, "stopped")["kind"] == "change"


def test_odd_files_a_long_log_and_a_long_report_all_open(desk, project, phone, page):
    (desk.folder / "chart.png").write_bytes(png(60, 36))
    noise = "run: seq -f 'line %g of the output' 40\n" * 40
    task = f"""\
run: mkdir -p 'a b' out; echo hello > 'a b/c'; rm old; touch $(seq -f out/%g 22)
run: cp {desk.folder}/chart.png out/
{noise}
say: {"Word " * 2000}"""
    id = phone.start(task, repository=project)
    phone.reaches(id, "done")
    board = ChatBoard(page)
    board.sign_in(desk)
    board.show(id)
    board.tab("Changes")
    expect(board.file("a b/c").locator("ins.text")).to_have_text("hello")
    board.open("old")
    expect(board.file("old").locator("del.text")).to_have_text("gone")
    board.open("23 files")
    board.open("chart.png")
    expect(board.main.locator("img.picture")).to_have_js_property("naturalWidth", 60)
    board.tap("2×")
    until(lambda: board.main.locator("img.picture").bounding_box()["width"] > 700, "the zoom")
    board.tap("Back")
    board.tap("Back")
    board.tab("Log")
    board.shows("Word Word")
    below = "() => document.body.scrollHeight - scrollY - innerHeight"
    until(lambda: board.main.evaluate(below) < 2, "the log's end")
    board.tap("Show the earlier lines")
    board.shows("mkdir -p")

    long = saying("WORDS") + ".replace(b'WORDS', b'Long. ' * 5200 + b'The end.')"
    phone.call("send", id=id, text=long)
    assert phone.reaches(id, "done")["report"].endswith("[cut]")
    board.tab("Overview")
    board.tap("Refresh")
    board.shows("Long. The end.")


def pictures_in(request):
    """As either vendor's API carries them."""
    found = re.findall(r'(?:"data": "|;base64,)(/9j/[\w+/=]+)', json.dumps(request))
    return [Image.open(io.BytesIO(base64.b64decode(each))) for each in found]


def test_choices_and_a_photo_reach_claude_code_and_codex_on_a_joined_node(new_owner, model, page):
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
    board = ChatBoard(page)
    board.sign_in(desk)

    with Phone.of(desk, desk.url) as phone:
        for agent in ("claude", "codex"):
            asks = [Use("AskUserQuestion", {"questions": [COLOURS]})] * (agent == "claude")
            task = model.script(*asks, Say("Ready."), Say("A red corner."))
            id = phone.start(task, agent=agent, node="laptop")
            phone.reaches(id, "waiting" if asks else "done")
            board.show(id)
            if asks:
                for colour in ("Blue", "Red"):
                    board.main.get_by_role("checkbox", name=colour).tap()
                board.tap("Answer")
                board.wait_until_model_is_told("answered the question")
                phone.reaches(id, "done")
                assert "Red, Blue" in model.heard
            board.pick("notes.png", b"Not a picture")
            board.shows("not a picture that this browser can read")
            board.pick("holiday.jpg", file.getvalue(), "image/jpeg")
            board.type("Message", "What is in it?")
            board.button("Remove the photo").wait_for()
            board.tap("Send")
            board.wait_until_model_is_told(f"Clone {id}: sent a message with 1 photo.")

            assert phone.reaches(id, "done")["report"] == "A red corner."
            [seen] = pictures_in(model.requests[-1])
            red, green, _ = seen.getpixel((20, 20))
            assert red > 200
            assert green < 50
            assert seen.size == (1568, 784)
            expect(board.main.get_by_alt_text("A photo that was sent")).to_be_visible()
            assert "Attached:" not in board.main.text_content()
    assert sum(call["operation"] == "attach" for call in board.writes()) > 2
