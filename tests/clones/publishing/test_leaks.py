"""Nothing private shows in a result, or reaches origin."""

import sys

import pytest

from tests.model.test_masking import KEYS

TOKEN = "tk9-Wq4-not-a-known-shape"
COMMIT = "git add -A && git commit -qm"


@pytest.fixture
def given(own_node, origin):
    """The repository gives its clones a token, a plain password and a number."""
    variables = {"NPM_TOKEN": TOKEN, "DB_PASS": "letmein", "MAX_THINKING_TOKENS": "128000"}
    own_node.owner.env |= variables
    own_node.register(publish=True, env=tuple(variables))


def include(own_node, files):
    names = "".join(f"{name}\n" for name in files)
    own_node.owner.commit(own_node.repository, {".gitignore": names, ".worktreeinclude": names})
    own_node.git("push", "-q")
    for name, content in files.items():
        (own_node.repository / name).write_bytes(content)


def everything_shown(own_node, id):
    views = [own_node.text(id, view) for view in ("log", "diff", "changes")]
    return "\n".join([str(own_node.clone(id)), str(own_node.call("list")), *views])


def test_a_secret_in_a_file_is_refused_with_the_file_until_it_is_out_and_squashed(
    own_node, origin, given
):
    clone = own_node.finish('run: echo "_authToken=$NPM_TOKEN" > .npmrc; echo 1 > work')
    id = clone["id"]
    for arguments in ({}, {"squash": True}, {"confirm": "0" * 16}):
        refusal = own_node.refusal("publish", id=id, **arguments)
        assert refusal["code"] == "invalid"
        assert ".npmrc" in refusal["message"]
        assert TOKEN not in str(refusal)

    before = own_node.git("rev-parse", own_node.resume(clone, "run: rm .npmrc")["branch"])
    assert "Only the history" in own_node.refusal("publish", id=id)["message"]
    assert own_node.git("rev-parse", clone["branch"]) == before
    assert origin.branches() == ["main"]

    own_node.call("publish", id=id, squash=True)
    assert origin.git("rev-parse", clone["branch"]) == own_node.git("rev-parse", clone["branch"])
    assert origin.git("rev-list", "--count", f"main..{clone['branch']}") == "1"

    own_node.resume(clone, "run: echo 2 > work")
    own_node.call("publish", id=id)
    assert origin.git("show", f"{clone['branch']}:work") == "2"
    assert TOKEN not in origin.every_object()


def test_a_squash_leaves_out_a_secret_that_the_title_quotes(own_node, origin):
    include(own_node, {".env": b"PORT=3000\n"})
    clone = own_node.finish("run: echo 1 > a", title=f"Try {TOKEN}")
    (own_node.repository / ".env").write_text(f"STRIPE_KEY={TOKEN}\n")
    assert "Only the history" in own_node.refusal("publish", id=clone["id"])["message"]
    own_node.call("publish", id=clone["id"], squash=True)
    assert TOKEN not in origin.every_object()


def test_a_squash_leaves_what_is_published_and_what_was_merged_in(own_node, origin):
    clone = own_node.finish("run: echo 1 > a")
    own_node.call("publish", id=clone["id"])
    published = origin.git("rev-parse", clone["branch"])
    news = own_node.owner.commit(own_node.repository, {"news": "x"})
    own_node.git("push", "-q")
    own_node.call(
        "send", id=clone["id"], base="main", text=f"run: echo 2 > a; {COMMIT} 2; echo 3 > a"
    )
    own_node.reaches(clone["id"], "done")
    after = own_node.call("publish", id=clone["id"], squash=True)["clone"]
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
def test_a_secret_is_found_wherever_a_commit_holds_it(own_node, origin, given, script):
    refusal = own_node.refusal("publish", id=own_node.finish(f"run: {script}")["id"])
    assert refusal["code"] == "invalid"
    assert "the owner's secrets" in refusal["message"]
    assert TOKEN not in refusal["message"]
    assert origin.branches() == ["main"]


def test_a_damaged_archive_is_published_like_any_file(own_node, origin, given):
    script = r"seq 9999 | gzip | head -c 99 > a.gz; printf 'PK\003\004\000' > a.zip"
    clone = own_node.finish(f"run: {script}")
    own_node.call("publish", id=clone["id"])
    assert origin.files(clone["branch"]) == {"README.md", "a.gz", "a.zip"}


@pytest.mark.programs
def test_a_secret_in_lfs_content_is_refused(own_node, origin, given):
    own_node.git("lfs", "install", "--local")
    own_node.git("lfs", "track", "*.bin")
    own_node.owner.commit(own_node.repository, {"first.bin": "1"})
    own_node.git("push", "-q")
    clone = own_node.finish("run: echo $NPM_TOKEN > dump.bin")
    assert TOKEN not in own_node.saved(clone, "dump.bin")
    assert "dump.bin" in own_node.refusal("publish", id=clone["id"])["message"]


def test_an_included_files_secret_is_masked_and_refused_even_after_it_has_changed(own_node, origin):
    include(own_node, {".env": f"PORT=3000\r\nSTRIPE_KEY='{TOKEN}'\r\n".encode()})
    clone = own_node.finish(f"run: cat .env; cp .env .env.bak\nsay: It is {TOKEN}.")
    (own_node.repository / ".env").write_text("STRIPE_KEY=another-one")
    shown = everything_shown(own_node, clone["id"]) + own_node.text(
        clone["id"], "file", path=".env.bak"
    )
    assert TOKEN not in shown
    assert "PORT=3000" in shown
    own_node.call("archive", id=clone["id"])
    assert ".env.bak" in own_node.refusal("publish", id=clone["id"])["message"]
    for arguments in ({"from": clone["id"]}, {"base": clone["branch"]}):
        heir = own_node.finish("run: echo 1 > a", **arguments)
        assert own_node.refusal("publish", id=heir["id"])["code"] == "invalid"
    assert origin.branches() == ["main"]


def test_passwords_and_webhooks_are_masked_and_numbers_are_not(own_node, given):
    hook = "https://hooks.example.com/services/T01/B02/ours"
    own_node.owner.env["SLACK_WEBHOOK"] = hook
    own_node.register(env=("DB_PASS", "SLACK_WEBHOOK", "MAX_THINKING_TOKENS"))
    id = own_node.finish("run: echo $DB_PASS $SLACK_WEBHOOK $MAX_THINKING_TOKENS 1280000 | tee a")[
        "id"
    ]
    for view in ("log", "diff"):
        assert "[masked] [masked] 128000 1280000" in own_node.text(id, view)


def test_text_that_the_base_holds_is_no_secret(own_node, origin, given):
    example = f"DB_PASS=letmein\nNPM_TOKEN={TOKEN}\n{KEYS[0]}\n"
    own_node.owner.commit(own_node.repository, {".env.example": example})
    own_node.git("push", "-q")
    id = own_node.finish("run: cat .env.example > docs; echo more >> docs")["id"]
    assert f"+DB_PASS=letmein\n+NPM_TOKEN={TOKEN}\n" in own_node.text(id, "diff")
    own_node.call("publish", id=id)


@pytest.mark.parametrize(
    "script",
    ["echo $DB_PASS > doubtful", f"echo {KEYS[3]} > doubtful", "cp store.p12 doubtful"],
    ids=["plain password", "key's shape", "copy of an included file"],
)
def test_what_may_be_a_secret_needs_confirming_once(own_node, origin, given, script):
    include(own_node, {"store.p12": bytes(range(256))})
    clone = own_node.finish(f"run: {script}")
    assert "doubtful" in own_node.refusal("publish", id=clone["id"])["message"]
    assert origin.branches() == ["main"]
    own_node.confirmed("publish", id=clone["id"])
    assert "doubtful" in origin.files(clone["branch"])
    own_node.resume(clone, "run: echo more >> doubtful")
    own_node.call("publish", id=clone["id"])


def test_a_commit_that_the_owner_never_pushed_needs_confirming(own_node, origin):
    own_node.owner.commit(own_node.repository, {"diary": "x"}, "Keep a diary")
    clone = own_node.finish("run: echo 1 > a", base="main")
    publish = {"id": clone["id"], "request_id": "once"}
    refusal = own_node.refusal("publish", **publish)
    assert refusal["code"] == "needs_confirm"
    assert "Keep a diary" in refusal["message"]
    assert origin.branches() == ["main"]

    assert not own_node.call("publish", **publish, confirm=refusal["confirm"])["repeated"]
    assert own_node.call("publish", **publish)["repeated"]
    assert "diary" in origin.files(clone["branch"])


def test_a_token_holds_only_for_its_caller_and_its_facts(own_node, origin):
    own_node.owner.commit(own_node.repository, {"diary": "x"})
    clone = own_node.finish("run: echo 1 > a", base="main")
    token = own_node.refusal("publish", id=clone["id"])["confirm"]
    at_terminal = own_node.owner.run("clone", "publish", clone["id"], "--confirm", token, exits=1)
    assert "another caller" in at_terminal.stderr
    own_node.resume(clone, "run: echo 2 > a")
    assert own_node.refusal("publish", id=clone["id"], confirm=token)["code"] == "needs_confirm"
    assert origin.branches() == ["main"]


def test_origin_itself_says_which_commits_it_has(own_node, origin):
    own_node.owner.commit(own_node.repository, {"purged": "x"})
    own_node.git("push", "-q")
    clone = own_node.finish("run: echo 1 > a")
    colleague = own_node.owner.folder / "colleague"
    own_node.git("clone", "-q", origin.path, colleague)
    own_node.owner.commit(colleague, {"news": "x"})
    own_node.owner.git(colleague, "push", "-q")
    refs = own_node.git("for-each-ref", "refs/remotes/origin/main", "refs/heads")
    own_node.call("publish", id=clone["id"])
    assert own_node.git("for-each-ref", "refs/remotes/origin/main", "refs/heads") == refs

    own_node.owner.git(colleague, "push", "-qf", "origin", "@~2:main", f":{clone['branch']}")
    assert own_node.refusal("publish", id=clone["id"])["code"] == "needs_confirm"


def test_each_place_that_origin_pushes_to_counts(own_node, origin):
    mirror = own_node.owner.folder / "public.git"
    own_node.git("init", "-q", "--bare", mirror)
    for url in (origin.path, mirror):
        own_node.git("remote", "set-url", "--add", "--push", "origin", url)
    clone = own_node.finish("run: echo 1 > a")
    assert own_node.refusal("publish", id=clone["id"])["code"] == "needs_confirm"
