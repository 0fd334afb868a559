"""What results hold so that the board need read no prose."""

import base64
import io

import pytest
from PIL import Image, ImageDraw

from shadowclone_hub.agents.acp.requests import permission_for
from shadowclone_hub.model.calls import Publish
from shadowclone_hub.model.confirming import require_confirmation
from shadowclone_hub.model.kinds import Kind
from shadowclone_hub.model.refusal import Refusal
from shadowclone_hub.model.structured import from_structured, to_structured
from shadowclone_hub.workspaces.views.scale import scale
from tests.board.staged import StagedMachine, asking, png


def test_a_large_folder_comes_as_entries_page_by_page(phone, project):
    task = "run: mkdir -p d/sub; cd d; ln -s sub to; touch $(seq -f 'file-%04g' 600)"
    id = phone.start(task, repository=project)
    phone.reaches(id, "done")
    pages = [phone.call("get", id=id, view="file", path="d")]
    while cursor := pages[-1]["cursor"]:
        pages.append(phone.call("get", id=id, cursor=cursor))
    entries = [entry for page in pages for entry in page["entries"]]
    assert len(pages) > 1
    assert len(entries) == 602
    assert entries[0] == {"name": "file-0001", "kind": "file"}
    assert entries[-2:] == [{"name": "sub", "kind": "folder"}, {"name": "to", "kind": "link"}]


def test_an_attachment_shows_until_it_is_taken_back_or_sent(phone, project):
    id = phone.start("say: Ready.", repository=project)
    phone.reaches(id, "done")
    file = {"data": base64.b64encode(png(60, 36)).decode(), "size": len(png(60, 36))}
    for name in ("kept.png", "dropped.png"):
        written = phone.call("attach", id=id, name=name, **file)
    assert written["notice"].startswith(written["remark"])
    assert phone.attempt("attach", id=id, name="kept.png", size=5)["error"]["code"] == "invalid"
    phone.call("attach", id=id, name="dropped.png", size=0)
    assert phone.clone(id)["attached"] == ["kept.png"]

    phone.call("send", id=id, text="say: Seen.")
    clone = phone.reaches(id, "done")
    assert clone["attached"] == []
    assert clone["messages"][0]["said"] == "say: Seen."
    [picture] = clone["messages"][0]["pictures"]
    assert phone.call("get", id=id, view="file", path=picture)["image"]["width"] == 60


def test_a_question_says_in_each_result_whether_it_is_cut():
    def cuts(length):
        clone = StagedMachine().stage("abcd1234", "A task", **asking("plan", "x" * length))
        return [each.data["questions"][0]["cut"] for each in (clone.brief(), clone)]

    assert [cuts(100), cuts(2000), cuts(20_000)] == [[False, False], [True, False], [True, True]]


def test_what_is_to_be_confirmed_crosses_to_another_machine_with_its_lines():
    call = Publish(id="abcd1234")
    with pytest.raises(Refusal) as refused:
        require_confirmation(b"key", call, "me", "It sends:\none\ntwo")
    assert from_structured(call, to_structured(refused.value)).risk == "It sends:\none\ntwo"


def test_a_script_in_a_permission_is_shown_line_by_line():
    script = 'echo "one"\ncwd: /elsewhere'
    tool = {"kind": "execute", "title": script, "rawInput": {"command": script, "cwd": "/tmp"}}
    lines = permission_for(1, tool, Kind.CHANGE.traits).text.splitlines()
    assert lines[1:] == ['{"cwd": "/tmp"}', "command:", '  echo "one"', "  cwd: /elsewhere"]


def test_a_screenshot_of_a_whole_page_keeps_its_width():
    page = Image.new("RGB", (390, 2280), "white")
    for top in range(0, 2280, 30):
        ImageDraw.Draw(page).text((10, top), f"Line {top} of a long page with words on it", "black")
    file = io.BytesIO()
    page.save(file, "PNG")
    heading, _, _ = scale(file.getvalue(), 75_000).partition(b"\n")
    assert heading.split()[1:] == [b"390", b"2280"]
