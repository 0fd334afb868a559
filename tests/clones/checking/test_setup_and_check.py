"""`--setup` and `--check`."""

from tests.support.in_process import write_program
from tests.support.programs import program
from tests.support.puppet import prompts_of
from tests.support.waiting import until
from tests.support.warnings import warning_text


def test_the_setup_runs_once_before_the_agent(own_node):
    own_node.register(setup="echo ready >> log")
    clone = own_node.resume(own_node.finish("run: echo working >> log"), "run: echo more >> log")
    assert own_node.saved(clone, "log").split() == ["ready", "working", "more"]


def test_a_clone_that_changed_nothing_has_an_empty_diff_whatever_its_setup_left(own_node):
    own_node.register(
        setup="mkdir .venv; touch .venv/python; echo more >> README.md", check="false"
    )
    clone = own_node.finish("say: Nothing to do.")
    assert clone["changes"]["files"] == 0
    assert clone["check"] is None
    assert "(.venv/, README.md)" in warning_text(clone, "setup_files")


def test_a_failed_setup_starts_no_agent_and_is_tried_again(own_node):
    own_node.register(setup="echo 'No compiler' >&2; exit 7")
    clone = own_node.finish("run: touch ran", "failed")
    assert "exited with 7 (No compiler)" in clone["reason"]
    assert not prompts_of(own_node.owner, clone["id"]).exists()
    own_node.register(setup="true")
    assert "ran" in own_node.saved_files(own_node.resume(clone, "say: Again."))


def test_a_failure_goes_back_to_the_agent_which_fixes_it(own_node):
    own_node.register(check="test -e fixed || { echo 'run: touch fixed'; exit 1; }")
    clone = own_node.finish("run: touch a\nsay: All done!")
    assert clone["check"] == {
        "passed": True,
        "exit": 0,
        "inconclusive": False,
        "commit": own_node.git("rev-parse", clone["branch"]),
        "output": "",
    }
    assert "fixed" in own_node.saved_files(clone)


def test_after_two_more_tries_the_clone_fails_whatever_it_claims(own_node):
    own_node.register(check="seq 100000; echo 'say: All done!'; exit 1")
    clone = own_node.finish("run: touch a\nsay: All done!", "failed")
    assert len(prompts_of(own_node.owner, clone["id"]).read_text().splitlines()) == 3
    assert clone["report"] == "All done!"
    assert clone["check"]["passed"] is False
    assert clone["check"]["output"].endswith("100000\nsay: All done!\n")


def test_what_the_check_writes_is_not_taken_for_work(own_node):
    own_node.register(check="touch coverage; echo changed > a; rm README.md; sleep 1000 &")
    clone = own_node.resume(own_node.finish("run: echo 1 > a"), "say: Nothing more.")
    assert own_node.saved_files(clone) == {"README.md", "a"}
    assert own_node.saved(clone, "a") == "1"
    assert not own_node.running("sleep 1000")


def test_a_check_can_be_stopped_and_counts_towards_the_minutes(own_node):
    own_node.register(check="touch junk; echo spoiled > a; exec sleep 1000")
    id = own_node.start("run: echo 1 > a")
    own_node.wait_for_file(id, "junk")
    until(lambda: own_node.clone(id)["activity"].startswith("$ touch junk"))
    assert own_node.call("stop", id=id)["clone"]["state"] == "stopped"
    assert not own_node.running("sleep 1000")

    own_node.call("send", id=id, text="say: Again.")
    until(lambda: own_node.running("sleep 1000"))
    own_node.configure(max_minutes=0.001)
    clone = own_node.reaches(id, "failed")
    assert "max-minutes" in clone["reason"]
    assert own_node.saved_files(clone) == {"README.md", "a"}
    assert own_node.saved(clone, "a") == "1"


def test_a_save_that_fails_once_is_no_way_around_the_check(own_node):
    once = own_node.owner.folder / "failed"
    fail_once = f'case "$*" in *unpack-objects*) mkdir {once} && exit 1;; esac'
    script = f'{fail_once}; exec {program("git")} "$@"'
    write_program(own_node.owner, "git", script)
    own_node.register(check="false")
    assert own_node.saved(own_node.finish("run: echo 1 > a", "failed"), "a") == "1"


def test_the_check_is_skipped_while_the_work_equals_its_base(own_node):
    own_node.register(check="false")
    clone = own_node.finish("say: It holds nothing.")
    assert clone["report"] == "It holds nothing."
    assert clone["check"] is None
    assert own_node.resume(clone, "run: touch a", "failed")["check"]["passed"] is False


def test_nothing_that_the_check_did_is_saved_after_its_runner_is_killed(own_node):
    own_node.register(
        check="git mv a moved; git commit -qm Moved; echo spoiled > README.md; touch junk; "
        "exec sleep 1000"
    )
    id = own_node.start("run: echo 1 > a")
    own_node.wait_for_file(id, "junk")
    judged = own_node.git("rev-parse", f"shadowclone/{id}")
    own_node.kill_runner(id)
    clone = own_node.reaches(id, "interrupted")
    assert own_node.git("rev-parse", clone["branch"]) == judged
    assert {path.name for path in own_node.workspace(id).iterdir()} == {".git", "README.md", "a"}


def test_the_setup_that_runs_is_the_owners_even_on_a_clones_work(own_node):
    ran = own_node.owner.user_home / "ran"
    own_node.owner.commit(own_node.repository, {"setup.sh": f"echo owner >> {ran}"})
    own_node.register(setup="sh setup.sh")
    first = own_node.finish(f"run: echo 'echo clone >> {ran}' > setup.sh")
    for start in ({"base": first["branch"]}, {"from": first["id"]}):
        assert "clone" in own_node.saved(own_node.finish("run: touch b", **start), "setup.sh")
    own_node.call("archive", id=first["id"])
    own_node.resume(first, "run: touch c")
    own_node.git("switch", "-q", first["branch"])
    own_node.finish("run: touch d")
    assert ran.read_text().split() == ["owner"] * 5


def test_a_long_output_of_the_check_says_that_its_start_was_cut(own_node):
    own_node.register(check="seq 5000")
    output = own_node.finish("run: touch a")["check"]["output"]
    assert output.startswith("[cut]")
    assert output.endswith("5000\n")
