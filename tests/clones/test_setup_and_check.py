"""`--setup` and `--check`."""

from tests.support.in_process import write_program
from tests.support.programs import program
from tests.support.puppet import prompts_of
from tests.support.waiting import until


def test_the_setup_runs_once_before_the_agent(desk):
    desk.register(setup="echo ready >> log")
    clone = desk.resume(desk.finish("run: echo working >> log"), "run: echo more >> log")
    assert desk.saved(clone, "log").split() == ["ready", "working", "more"]


def test_a_clone_that_changed_nothing_has_an_empty_diff_whatever_its_setup_left(desk):
    desk.register(setup="mkdir .venv; touch .venv/python; echo more >> README.md", check="false")
    clone = desk.finish("say: Nothing to do.")
    assert (clone["changes"]["files"], clone["check"]) == (0, None)
    assert "2 files that git does not ignore (.venv/, README.md)" in clone["reason"]


def test_a_failed_setup_starts_no_agent_and_is_tried_again(desk):
    desk.register(setup="echo 'No compiler' >&2; exit 7")
    clone = desk.finish("run: touch ran", "failed")
    assert "exited with 7 (No compiler)" in clone["reason"]
    assert not prompts_of(desk.owner, clone["id"]).exists()
    desk.register(setup="true")
    assert "ran" in desk.saved_files(desk.resume(clone, "say: Again."))


def test_a_failure_goes_back_to_the_agent_which_fixes_it(desk):
    desk.register(check="test -e fixed || { echo 'run: touch fixed'; exit 1; }")
    clone = desk.finish("run: touch a\nsay: All done!")
    assert clone["check"] == {
        "passed": True,
        "commit": desk.git("rev-parse", clone["branch"]),
        "output": "",
    }
    assert "fixed" in desk.saved_files(clone)


def test_after_two_more_tries_the_clone_fails_whatever_it_claims(desk):
    desk.register(check="seq 100000; echo 'say: All done!'; exit 1")
    clone = desk.finish("run: touch a\nsay: All done!", "failed")
    assert len(prompts_of(desk.owner, clone["id"]).read_text().splitlines()) == 3
    assert (clone["report"], clone["check"]["passed"]) == ("All done!", False)
    assert clone["check"]["output"].endswith("100000\nsay: All done!\n")


def test_what_the_check_writes_is_not_taken_for_work(desk):
    desk.register(check="touch coverage; echo changed > a; rm README.md; sleep 1000 &")
    clone = desk.resume(desk.finish("run: echo 1 > a"), "say: Nothing more.")
    assert (desk.saved_files(clone), desk.saved(clone, "a")) == ({"README.md", "a"}, "1")
    assert not desk.running("sleep 1000")


def test_a_check_can_be_stopped_and_counts_towards_the_minutes(desk):
    desk.register(check="touch junk; echo spoiled > a; exec sleep 1000")
    id = desk.start("run: echo 1 > a")
    desk.wait_for_file(id, "junk")
    until(lambda: desk.clone(id)["activity"].startswith("$ touch junk"))
    assert desk.call("stop", id=id)["clone"]["state"] == "stopped"
    assert not desk.running("sleep 1000")

    desk.call("send", id=id, text="say: Again.")
    until(lambda: desk.running("sleep 1000"))
    desk.configure(max_minutes=0.001)
    clone = desk.reaches(id, "failed")
    assert "max-minutes" in clone["reason"]
    assert (desk.saved_files(clone), desk.saved(clone, "a")) == ({"README.md", "a"}, "1")


def test_a_save_that_fails_once_is_no_way_around_the_check(desk):
    once = desk.owner.folder / "failed"
    script = f'case "$*" in *index-pack*) mkdir {once} && exit 1;; esac; exec {program("git")} "$@"'
    write_program(desk.owner, "git", script)
    desk.register(check="false")
    assert desk.saved(desk.finish("run: echo 1 > a", "failed"), "a") == "1"


def test_the_check_is_skipped_while_the_work_equals_its_base(desk):
    desk.register(check="false")
    clone = desk.finish("say: It holds nothing.")
    assert (clone["report"], clone["check"]) == ("It holds nothing.", None)
    assert desk.resume(clone, "run: touch a", "failed")["check"]["passed"] is False


def test_nothing_that_the_check_did_is_saved_after_its_runner_is_killed(desk):
    desk.register(
        check="git mv a moved; git commit -qm Moved; echo spoiled > README.md; touch junk; "
        "exec sleep 1000"
    )
    id = desk.start("run: echo 1 > a")
    desk.wait_for_file(id, "junk")
    judged = desk.git("rev-parse", f"shadowclone/{id}")
    desk.kill_runner(id)
    clone = desk.reaches(id, "interrupted")
    assert desk.git("rev-parse", clone["branch"]) == judged
    assert {path.name for path in desk.workspace(id).iterdir()} == {".git", "README.md", "a"}


def test_the_setup_that_runs_is_the_owners_even_on_a_clones_work(desk):
    ran = desk.owner.user_home / "ran"
    desk.owner.commit(desk.repository, {"setup.sh": f"echo owner >> {ran}"})
    desk.register(setup="sh setup.sh")
    first = desk.finish(f"run: echo 'echo clone >> {ran}' > setup.sh")
    for start in ({"base": first["branch"]}, {"from": first["id"]}):
        assert "clone" in desk.saved(desk.finish("run: touch b", **start), "setup.sh")
    desk.call("archive", id=first["id"])
    desk.resume(first, "run: touch c")
    desk.git("switch", "-q", first["branch"])
    desk.finish("run: touch d")
    assert ran.read_text().split() == ["owner"] * 5
