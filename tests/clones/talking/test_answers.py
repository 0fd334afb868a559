"""Notes, `remember`, late answers about hosts, and what a `send` says and renames."""

import pytest

from shadowclone_hub.agents.kind import Mode
from shadowclone_hub.clones.answers import approves_with_a_remark
from shadowclone_hub.forge import Topic
from tests.support.in_process import run_here
from tests.support.probes import Site
from tests.support.programs import program
from tests.support.puppet import prompts, set_up_puppet
from tests.support.waiting import until


def answer(own_node, clone, text, **more):
    question = clone["questions"][0]["id"]
    return own_node.call("answer", id=clone["id"], question=question, text=text, **more)


def remembered(own_node):
    [listed] = own_node.owner.json_here("repo", "list")
    return listed["remembered_hosts"] + listed["remembered_commands"]


@pytest.mark.parametrize(("text", "files"), [("allow", {"a", "b"}), ("deny", {"b"})])
def test_a_note_reaches_the_agent_beside_either_verdict(own_node, text, files):
    clone = own_node.finish("ask: touch a", "waiting")
    answer(own_node, clone, text, note="run: touch b")
    assert own_node.saved_files(own_node.reaches(clone["id"], "done")) == {"README.md", *files}


@pytest.mark.parametrize(
    "words", [{"text": "Looks good, but call it max_skew"}, {"text": "OK", "note": "max_skew"}]
)
def test_a_plan_is_approved_with_a_note(own_node, words):
    clone = own_node.finish("say: Add a limit.", "waiting", kind="plan")
    answer(own_node, clone, **words)
    assert own_node.reaches(clone["id"], "done")["kind"] == "change"
    assert "max_skew" in prompts(own_node, clone["id"])[-1]


@pytest.mark.parametrize(
    "words",
    [
        "Looks good, but wait for Anna",
        "Looks good. Don\u2019t start yet",
        "LGTM, but show me a new plan",
        "Looks good?",
        "Looks good, but I disagree",
        "Looks good, but that is the other bug",
        "Looks good to nobody",
        "Sounds good, if the tests exist",
        "Approve nothing",
        "Not approved, use Redis",
        "OK, use Redis",
        "Yes, that is the bug",
    ],
)
def test_words_with_a_reservation_approve_no_plan(words):
    assert not approves_with_a_remark(words)


@pytest.mark.parametrize(
    ("words", "files"), [("Yes, go ahead!", {"a"}), ("Don't go ahead", set()), ("not sure", set())]
)
def test_a_phrase_allows_only_if_all_of_it_means_yes(own_node, words, files):
    clone = own_node.answer(own_node.finish("ask: touch a", "waiting"), words)
    assert own_node.saved_files(clone) == {"README.md", *files}


def test_remember_holds_for_that_command_in_the_repository_until_it_is_forgotten(own_node):
    first, second = (own_node.finish(f"ask: touch a\nsay: {n}", "waiting") for n in range(2))
    assert "remember" in first["questions"][0]["options"]
    own_node.answer(first, "yes, remember")
    assert "a" in own_node.saved_files(own_node.reaches(second["id"], "done"))
    assert remembered(own_node) == ["touch a"]
    assert "touch a" in run_here(own_node.owner, "repo", "list").stdout

    third = own_node.finish("ask: touch a\nask: touch a b", "waiting")
    assert third["questions"][0]["text"] == "touch a b"
    run_here(own_node.owner, "repo", "add", own_node.repository, "--forget", "touch a")
    own_node.resume(first, "ask: touch a", "waiting")


def test_a_clone_from_an_issue_neither_uses_the_list_nor_adds_to_it(own_node):
    own_node.register(remembered_commands=("touch a",))
    clone = own_node.finish("say: Read.")
    with own_node.store.editing(clone["id"]) as stored:
        stored.request.topic = Topic(number=1, is_pull=False, url="", title="A stranger")
    clone = own_node.resume(clone, "ask: touch a\nask: touch b", "waiting")
    assert "remember" not in clone["questions"][0]["options"]
    own_node.answer(own_node.answer(clone, "allow", "waiting"), "remember")
    assert remembered(own_node) == ["touch a"]


@pytest.mark.parametrize(
    "options",
    [("--remember-host", "10.0.0.1"), ("--remember-host", "*.example.com"), ("--forget", "other")],
)
def test_repo_add_refuses_what_cannot_be_in_the_list(own_node, options):
    add = own_node.owner, "repo", "add", own_node.repository
    run_here(*add, "--remember-host", " https://Example.com/a ")
    run_here(*add, *options, exits=1)
    assert remembered(own_node) == ["example.com"]


def test_a_retry_after_a_failed_check_adds_to_the_report(own_node):
    own_node.register(check="printf 'run: touch ok\\nsay: Fixed.\\n'; test -e ok")
    clone = own_node.finish("run: touch a\nsay: I added a.")
    assert clone["report"] == "I added a.\n\nFixed."
    assert clone["outcome"] == "I added a."


def test_a_send_to_a_question_says_that_it_only_reads(own_node):
    id = own_node.finish("say: It is blue.", kind="question")["id"]
    assert "`kind` change" in own_node.call("send", id=id, text="OK, then change it")["notice"]
    assert "only read" not in own_node.call("send", id=id, text="Do it", kind="change")["notice"]


def test_a_title_alone_begins_no_turn_and_can_be_taken_back(own_node):
    id = own_node.finish("say: Hello.")["id"]
    for title in ("One", "Two", "One"):
        clone = own_node.call("send", id=id, title=title)["clone"]
        assert clone["title"] == title
        assert clone["state"] == "done"
    assert own_node.refusal("send", id=id, title="Three", model="other")["code"] == "invalid"


def test_published_work_is_not_offered_for_publishing_until_it_changes(own_node, origin):
    clone = own_node.finish("run: touch a")
    assert "publish" not in own_node.call("publish", id=clone["id"])["clone"]["actions"]
    assert "publish" in own_node.resume(clone, "run: touch b")["actions"]


class TestHosts:
    @pytest.fixture(autouse=True)
    def _sandboxed(self, own_node):
        program("bwrap")
        own_node.register(mode=Mode.SANDBOXED, check="test -e a")

    @pytest.fixture
    def far(self):
        with Site("127.0.0.2") as site:
            yield site

    @pytest.fixture
    def gave_up(self, own_node, far):
        """A clone whose turn has ended while a host's question is open."""
        set_up_puppet(own_node.owner, f"--always=run: echo 1 >> a; curl -sm1 {far.url}")
        id = own_node.start("say: The whole report.")
        until(lambda: own_node.store.clone(id).life.hold, "it to be parked")
        return own_node.clone(id)

    def test_a_late_denial_costs_no_turn(self, own_node, gave_up):
        clone = own_node.answer(gave_up, "deny")
        assert own_node.saved(clone, "a") == "1"
        assert clone["report"] == "The whole report."
        assert clone["checked"] == "passed"

    def test_granting_the_host_has_the_agent_try_again(self, own_node, gave_up, far):
        add = own_node.owner, "repo", "add", own_node.repository
        run_here(*add, "--allow-host", "other.example")
        assert own_node.clone(gave_up["id"])["state"] == "waiting"
        run_here(*add, "--allow-host", "127.0.0.2")
        assert own_node.reaches(gave_up["id"], "done")["report"] == "The whole report."
        assert far.visits == 1

    def test_a_private_address_is_not_remembered(self, own_node, gave_up):
        assert "remember" not in gave_up["questions"][0]["options"]
        own_node.answer(gave_up, "remember")
        assert remembered(own_node) == []

    def test_a_remembered_name_is_not_asked_and_opens_no_private_address(self, own_node, site):
        task = f"run: curl -s --noproxy '' http://localhost:{site.server_port} > a"
        own_node.answer(own_node.finish(task, "waiting"), "remember")
        assert remembered(own_node) == ["localhost"]
        assert "private address" in own_node.saved(own_node.finish(f"{task} # again"), "a")
        assert site.visits == 0
