"""Nothing private shows in a result, or reaches origin."""

import sys

import pytest

from tests.model.test_masking import KEYS

TOKEN = "tk9-Wq4-not-a-known-shape"
COMMIT = "git add -A && git commit -qm"


@pytest.fixture
def given(desk, origin):
    """The repository gives its clones a token, a plain password and a number."""
    variables = {"NPM_TOKEN": TOKEN, "DB_PASS": "letmein", "MAX_THINKING_TOKENS": "128000"}
    desk.owner.env |= variables
    desk.register(publish=True, env=tuple(variables))


def include(desk, files):
    names = "".join(f"{name}\n" for name in files)
    desk.owner.commit(desk.repository, {".gitignore": names, ".worktreeinclude": names})
    desk.git("push", "-q")
    for name, content in files.items():
        (desk.repository / name).write_bytes(content)


def everything_shown(desk, id):
    views = [desk.text(id, view) for view in ("log", "diff", "changes")]
    return "\n".join([str(desk.clone(id)), str(desk.call("list")), *views])


def test_a_secret_in_a_file_is_refused_with_the_file_until_it_is_out_and_squashed(
    desk, origin, given
):
    clone = desk.finish('run: echo "_authToken=$NPM_TOKEN" > .npmrc; echo 1 > work')
    id = clone["id"]
    for arguments in ({}, {"squash": True}, {"confirm": "0" * 16}):
        refusal = desk.refusal("publish", id=id, **arguments)
        assert refusal["code"] == "invalid"
        assert ".npmrc" in refusal["message"]
        assert TOKEN not in str(refusal)

    before = desk.git("rev-parse", desk.resume(clone, "run: rm .npmrc")["branch"])
    assert "Only the history" in desk.refusal("publish", id=id)["message"]
    assert desk.git("rev-parse", clone["branch"]) == before
    assert origin.branches() == ["main"]

    desk.call("publish", id=id, squash=True)
    assert origin.git("rev-parse", clone["branch"]) == desk.git("rev-parse", clone["branch"])
    assert origin.git("rev-list", "--count", f"main..{clone['branch']}") == "1"

    desk.resume(clone, "run: echo 2 > work")
    desk.call("publish", id=id)
    assert origin.git("show", f"{clone['branch']}:work") == "2"
    assert TOKEN not in origin.every_object()


def test_a_squash_leaves_out_a_secret_that_the_title_quotes(desk, origin):
    include(desk, {".env": b"PORT=3000\n"})
    clone = desk.finish("run: echo 1 > a", title=f"Try {TOKEN}")
    (desk.repository / ".env").write_text(f"STRIPE_KEY={TOKEN}\n")
    assert "Only the history" in desk.refusal("publish", id=clone["id"])["message"]
    desk.call("publish", id=clone["id"], squash=True)
    assert TOKEN not in origin.every_object()


def test_a_squash_leaves_what_is_published_and_what_was_merged_in(desk, origin):
    clone = desk.finish("run: echo 1 > a")
    desk.call("publish", id=clone["id"])
    published = origin.git("rev-parse", clone["branch"])
    news = desk.owner.commit(desk.repository, {"news": "x"})
    desk.git("push", "-q")
    desk.call("send", id=clone["id"], base="main", text=f"run: echo 2 > a; {COMMIT} 2; echo 3 > a")
    desk.reaches(clone["id"], "done")
    after = desk.call("publish", id=clone["id"], squash=True)["clone"]
    assert origin.git("log", "-1", "--format=%P", clone["branch"]).split() == [published, news]
    assert after["changes"]["files"] == 1


@pytest.mark.parametrize(
    "script",
    [
        f'echo 1 > a; {COMMIT} "Use $NPM_TOKEN"',
        'mkdir d; cp README.md "d/$NPM_TOKEN"',
        'printf "user:$NPM_TOKEN" | base64 > a',
        "echo $NPM_TOKEN | iconv -t UTF-16 > a",
        "(head -c 4194300 /dev/zero; echo $NPM_TOKEN) > a",
        "echo $NPM_TOKEN > a; tar czf a.tgz a README.md; rm a",
        f"(seq 99; echo $NPM_TOKEN) > a; {sys.executable} -m zipfile -c a.zip README.md a; rm a",
        f"git switch -qc side; echo $NPM_TOKEN > a; {COMMIT} A; git switch -q -; "
        "git merge -q -s ours side -m Merge; echo 1 > b",
    ],
    ids=["message", "name", "base64", "utf-16", "large binary", "tgz", "zip", "merged side branch"],
)
def test_a_secret_is_found_wherever_a_commit_holds_it(desk, origin, given, script):
    refusal = desk.refusal("publish", id=desk.finish(f"run: {script}")["id"])
    assert refusal["code"] == "invalid"
    assert "the owner's secrets" in refusal["message"]
    assert TOKEN not in refusal["message"]
    assert origin.branches() == ["main"]


def test_a_damaged_archive_is_published_like_any_file(desk, origin, given):
    script = r"seq 9999 | gzip | head -c 99 > a.gz; printf 'PK\003\004\000' > a.zip"
    clone = desk.finish(f"run: {script}")
    desk.call("publish", id=clone["id"])
    assert origin.files(clone["branch"]) == {"README.md", "a.gz", "a.zip"}


@pytest.mark.programs
def test_a_secret_in_lfs_content_is_refused(desk, origin, given):
    desk.git("lfs", "install", "--local")
    desk.git("lfs", "track", "*.bin")
    desk.owner.commit(desk.repository, {"first.bin": "1"})
    desk.git("push", "-q")
    clone = desk.finish("run: echo $NPM_TOKEN > dump.bin")
    assert TOKEN not in desk.saved(clone, "dump.bin")
    assert "dump.bin" in desk.refusal("publish", id=clone["id"])["message"]


def test_an_included_files_secret_is_masked_and_refused_even_after_it_has_changed(desk, origin):
    include(desk, {".env": f"PORT=3000\r\nSTRIPE_KEY='{TOKEN}'\r\n".encode()})
    clone = desk.finish(f"run: cat .env; cp .env .env.bak\nsay: It is {TOKEN}.")
    (desk.repository / ".env").write_text("STRIPE_KEY=another-one")
    shown = everything_shown(desk, clone["id"]) + desk.text(clone["id"], "file", path=".env.bak")
    assert TOKEN not in shown
    assert "PORT=3000" in shown
    desk.call("archive", id=clone["id"])
    assert ".env.bak" in desk.refusal("publish", id=clone["id"])["message"]
    for arguments in ({"from": clone["id"]}, {"base": clone["branch"]}):
        heir = desk.finish("run: echo 1 > a", **arguments)
        assert desk.refusal("publish", id=heir["id"])["code"] == "invalid"
    assert origin.branches() == ["main"]


def test_passwords_and_webhooks_are_masked_and_numbers_are_not(desk, given):
    hook = "https://hooks.example.com/services/T01/B02/ours"
    desk.owner.env["SLACK_WEBHOOK"] = hook
    desk.register(env=("DB_PASS", "SLACK_WEBHOOK", "MAX_THINKING_TOKENS"))
    id = desk.finish("run: echo $DB_PASS $SLACK_WEBHOOK $MAX_THINKING_TOKENS 1280000 | tee a")["id"]
    for view in ("log", "diff"):
        assert "[masked] [masked] 128000 1280000" in desk.text(id, view)


def test_text_that_the_base_holds_is_no_secret(desk, origin, given):
    example = f"DB_PASS=letmein\nNPM_TOKEN={TOKEN}\n{KEYS[0]}\n"
    desk.owner.commit(desk.repository, {".env.example": example})
    desk.git("push", "-q")
    id = desk.finish("run: cat .env.example > docs; echo more >> docs")["id"]
    assert f"+DB_PASS=letmein\n+NPM_TOKEN={TOKEN}\n" in desk.text(id, "diff")
    desk.call("publish", id=id)


@pytest.mark.parametrize(
    "script",
    ["echo $DB_PASS > doubtful", f"echo {KEYS[3]} > doubtful", "cp store.p12 doubtful"],
    ids=["plain password", "key's shape", "copy of an included file"],
)
def test_what_may_be_a_secret_needs_confirming_once(desk, origin, given, script):
    include(desk, {"store.p12": bytes(range(256))})
    clone = desk.finish(f"run: {script}")
    assert "doubtful" in desk.refusal("publish", id=clone["id"])["message"]
    assert origin.branches() == ["main"]
    desk.confirmed("publish", id=clone["id"])
    assert "doubtful" in origin.files(clone["branch"])
    desk.resume(clone, "run: echo more >> doubtful")
    desk.call("publish", id=clone["id"])


def test_a_commit_that_the_owner_never_pushed_needs_confirming(desk, origin):
    desk.owner.commit(desk.repository, {"diary": "x"}, "Keep a diary")
    clone = desk.finish("run: echo 1 > a")
    publish = {"id": clone["id"], "request_id": "once"}
    refusal = desk.refusal("publish", **publish)
    assert refusal["code"] == "needs_confirm"
    assert "Keep a diary" in refusal["message"]
    assert origin.branches() == ["main"]

    assert not desk.call("publish", **publish, confirm=refusal["confirm"])["repeated"]
    assert desk.call("publish", **publish)["repeated"]
    assert "diary" in origin.files(clone["branch"])


def test_a_token_holds_only_for_its_caller_and_its_facts(desk, origin):
    desk.owner.commit(desk.repository, {"diary": "x"})
    clone = desk.finish("run: echo 1 > a")
    token = desk.refusal("publish", id=clone["id"])["confirm"]
    at_terminal = desk.owner.run("clone", "publish", clone["id"], "--confirm", token, exits=1)
    assert "another caller" in at_terminal.stderr
    desk.resume(clone, "run: echo 2 > a")
    assert desk.refusal("publish", id=clone["id"], confirm=token)["code"] == "needs_confirm"
    assert origin.branches() == ["main"]


def test_origin_itself_says_which_commits_it_has(desk, origin):
    desk.owner.commit(desk.repository, {"purged": "x"})
    desk.git("push", "-q")
    clone = desk.finish("run: echo 1 > a")
    colleague = desk.owner.folder / "colleague"
    desk.git("clone", "-q", origin.path, colleague)
    desk.owner.commit(colleague, {"news": "x"})
    desk.owner.git(colleague, "push", "-q")
    refs = desk.git("for-each-ref", "refs/remotes/origin/main", "refs/heads")
    desk.call("publish", id=clone["id"])
    assert desk.git("for-each-ref", "refs/remotes/origin/main", "refs/heads") == refs

    desk.owner.git(colleague, "push", "-qf", "origin", "@~2:main", f":{clone['branch']}")
    assert desk.refusal("publish", id=clone["id"])["code"] == "needs_confirm"


def test_each_place_that_origin_pushes_to_counts(desk, origin):
    mirror = desk.owner.folder / "public.git"
    desk.git("init", "-q", "--bare", mirror)
    for url in (origin.path, mirror):
        desk.git("remote", "set-url", "--add", "--push", "origin", url)
    clone = desk.finish("run: echo 1 > a")
    assert desk.refusal("publish", id=clone["id"])["code"] == "needs_confirm"
