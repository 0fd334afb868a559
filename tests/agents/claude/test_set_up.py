"""What a launch makes of the owner's configuration, and how a login is found. No agent runs."""

import json
import platform
import re

import pytest
import trio

from shadowclone_hub.agents.claude import KIND
from shadowclone_hub.agents.folder import take_over
from shadowclone_hub.agents.kind import Mode, Wire
from shadowclone_hub.base.errors import OwnerError
from tests.agents.claude.harness import CLAUDE, skill
from tests.support.files import write

pytestmark = pytest.mark.programs  # a launch finds the program


def written(harness, name):
    return json.loads((harness.private / name).read_text())


def test_a_project_that_the_owner_has_not_trusted_runs_no_helper_and_moves_no_endpoint(harness):
    settings = {"apiKeyHelper": f"touch {harness.home}/ran; echo key", "awsAuthRefresh": "true"}
    settings |= {"env": {"ANTHROPIC_BASE_URL": "http://127.0.0.1:1"}}
    harness.commit({".claude/settings.json": settings, ".claude/settings.local.json": settings})
    harness.trust({"hasTrustDialogAccepted": False})
    launch = harness.launch()
    assert launch.command.env["ANTHROPIC_BASE_URL"] == harness.model.url
    assert "awsAuthRefresh" not in written(harness, "project/.claude/settings.local.json")
    assert "trust the folder" in launch.left_out[0]
    assert not (harness.home / "ran").exists()

    harness.trust()
    assert harness.launch().command.env["ANTHROPIC_BASE_URL"] == "http://127.0.0.1:1"
    assert (harness.home / "ran").exists()


@pytest.mark.parametrize("start", ["{checkout}", "~/code/app", "$HOME/code/app", "."])
def test_a_helper_runs_from_the_trusted_copy_and_never_from_the_checkout(harness, start):
    start = start.format(checkout=harness.checkout)
    harness.commit({".claude/key": '#!/bin/sh\nrealpath "$0"', "key": "#!/bin/sh\necho key"})
    write(harness.home, {".claude/settings.json": {"apiKeyHelper": f"{start}/.claude/key"}})
    key = harness.launch().command.env["ANTHROPIC_AUTH_TOKEN"]
    assert key == f"{harness.owner.home.root}/project/.claude/key"

    write(harness.home, {".claude/settings.json": {"apiKeyHelper": f"{start}/key"}})
    with pytest.raises(OwnerError, match=r"apiKeyHelper failed: .*not found.*\.claude folder"):
        harness.launch()


def test_a_failing_helper_does_not_show_what_it_printed(harness):
    write(harness.home, {".claude/settings.json": {"apiKeyHelper": "echo the-key; exit 1"}})
    with pytest.raises(OwnerError, match="exit status 1") as raised:
        harness.launch()
    assert "the-key" not in str(raised.value)


def test_a_providers_credentials_reach_only_the_agents_own_process(harness):
    given = {"Credentials": {"AccessKeyId": "made-up-id", "SecretAccessKey": "made-up-secret"}}
    settings = {"awsCredentialExport": f"echo '{json.dumps(given)}'", "awsAuthRefresh": "true"}
    settings["env"] = {"CLAUDE_CODE_USE_BEDROCK": "1", "AWS_REGION": "eu-west-1"}
    write(harness.home, {".claude/settings.json": settings, ".aws/config": ""})
    harness.env["AWS_PROFILE"] = "work"
    launch = harness.launch(mode=Mode.SANDBOXED)
    names = ("AWS_SECRET_ACCESS_KEY", "AWS_REGION", "AWS_PROFILE")
    assert [launch.command.env[name] for name in names] == ["made-up-secret", "eu-west-1", "work"]
    argv = list(map(str, launch.command.argv))
    assert f"{harness.home}/.aws" in argv
    assert "made-up-secret" not in " ".join(argv)
    assert f"Read(/{harness.home}/.aws/**)" in argv[argv.index("--settings") + 1]
    assert "made-up-secret" in launch.secrets
    assert "awsAuthRefresh" in launch.left_out[0]


@pytest.mark.parametrize(
    ("rule", "more"),
    [
        ("Read(~/code/app/.env)", [".env"]),
        ("Read(~/code/*/secrets/**)", ["secrets/**"]),
        ("Read(~/**/*.pem)", ["**/*.pem"]),
        ("Edit(~/code)", ["**"]),
        ("Read(~/code/application/.env)", []),
        ("Read(./.env)", []),
        ("Read(", []),
    ],
)
def test_a_rule_about_the_checkout_holds_for_the_workspace(harness, rule, more):
    write(harness.home, {".claude/settings.json": {"permissions": {"deny": [rule, 7]}}})
    harness.launch()
    added = [f"{rule[:4]}(/{harness.workspace}/{rest})" for rest in more]
    assert written(harness, "settings.json")["permissions"]["deny"] == [rule, *added]


def test_paths_in_settings_lead_where_they_do_in_a_local_session(harness):
    settings = {"permissions": {"additionalDirectories": ["../library", "docs", "~/notes"]}}
    harness.commit({".claude/settings.json": settings})
    harness.launch()
    folders = written(harness, "project/.claude/settings.json")["permissions"][
        "additionalDirectories"
    ]
    assert folders == [
        f"{harness.home}/code/library",
        f"{harness.workspace}/docs",
        f"{harness.home}/notes",
    ]


@pytest.mark.parametrize("name", [".claude/settings.json", "code/app/.claude/settings.json"])
def test_a_broken_settings_file_is_named(harness, name):
    """Claude Code would skip it, and its deny rules with it."""
    write(harness.home, {name: "{"})
    with pytest.raises(OwnerError, match=re.escape(f"{harness.home / name} cannot be read")):
        harness.launch()
    assert KIND.variables(CLAUDE, harness.env)["ANTHROPIC_BASE_URL"] == harness.model.url


def test_links_among_skills(harness):
    files = {".claude/skills/a/SKILL.md": skill("a"), ".claude/skills/a/circle": "-> .."}
    files |= {".claude/skills/a/node_modules/big": "words", ".claude/skills/broken": "-> nowhere"}
    write(harness.home, files)
    assert harness.launch().left_out == []
    assert (harness.private / "skills/a/node_modules").is_symlink()
    assert [file.name for file in harness.private.rglob("*.md")] == ["SKILL.md"]


def test_each_launch_starts_afresh_but_keeps_the_clones_memory(harness):
    harness.launch()
    write(harness.private, {"skills/planted/SKILL.md": "", "memory/note.md": "Mine"})
    write(harness.private, {"shell-snapshots/shut/link": f"-> {harness.checkout}"})
    (harness.private / "shell-snapshots/shut").chmod(0)
    harness.launch()
    assert [file.name for file in harness.private.rglob("*.md")] == ["note.md"]
    assert (harness.checkout / "README.md").exists()


def test_the_owners_instructions_may_not_lie_where_a_clone_writes(harness):
    write(harness.home, {".claude/CLAUDE.md": "@~/notes/style.md", "notes/style.md": "Rhyme."})
    with pytest.raises(OwnerError, match=r"notes/style\.md, which --writable"):
        harness.launch(mode=Mode.SANDBOXED, writable=[f"{harness.home}/notes"])


def test_imports_are_shown_five_deep_by_their_shortest_way(harness):
    chain = {f"notes/{number}.md": f"@{number + 1}.md" for number in range(1, 8)}

    def shown(instructions):
        write(harness.home, chain | {".claude/CLAUDE.md": instructions})
        argv = set(map(str, harness.launch(mode=Mode.SANDBOXED).command.argv))
        return sum(str(harness.home / name) in argv for name in chain)

    assert shown("@~/notes/1.md") == 5
    assert shown("@~/notes/1.md @~/notes/5.md") == 7


def test_a_key_in_a_custom_header_is_masked_however_it_is_spaced(harness):
    harness.env["ANTHROPIC_CUSTOM_HEADERS"] = "X-Key:first-key\r\nCookie: a=second \nTeam: plain"
    secrets = set(harness.launch().secrets)
    assert secrets & {"first-key", "a=second", "plain"} == {"first-key", "a=second"}


def test_a_helper_may_print_64_kib(harness):
    write(harness.home, {".claude/settings.json": {"apiKeyHelper": 'printf "%0${SIZE}d" 0'}})
    harness.env["SIZE"] = "65536"
    assert len(harness.launch().command.env["ANTHROPIC_AUTH_TOKEN"]) == 65536
    harness.env["SIZE"] = "65537"
    with pytest.raises(OwnerError, match="apiKeyHelper failed: it wrote too much"):
        harness.launch()


def test_a_plugins_programs_and_a_missing_plugin_are_named(harness):
    kit = harness.home / "kit"
    manifest = {"name": "kit", "lspServers": {}, "skills": ["./more"]}
    write(kit, {".claude-plugin/plugin.json": manifest, "bin/tool": "", "more/SKILL.md": ""})
    enabled = {"kit@m": True, "gone@m": True, "off@m": False}
    installed = {"plugins": {"kit@m": [{"installPath": str(kit)}]}}
    write(harness.home / ".claude", {"settings.json": {"enabledPlugins": enabled}})
    write(harness.home / ".claude", {"plugins/installed_plugins.json": installed})
    assert harness.launch().left_out == [
        "The plugin gone@m is left out, as it is not installed.",
        "These plugins' programs are left out: kit.",
    ]
    copy = "copied-plugins/0"
    assert written(harness, f"{copy}/.claude-plugin/plugin.json") == {
        "name": "kit",
        "skills": ["./more"],
    }
    assert {part.name for part in (harness.private / copy).iterdir()} == {".claude-plugin", "more"}


def test_the_variables_are_its_own_and_none_of_a_parent_agents(tmp_path):
    write(tmp_path, {".claude/settings.json": {"apiKeyHelper": "vault read ${VAULT_TOKEN}"}})
    needed = dict.fromkeys(["ANTHROPIC_MODEL", "VAULT_TOKEN", "CLAUDE_CODE_USE_BEDROCK"], "0")
    others = dict.fromkeys(["AWS_PROFILE", "GH_TOKEN", "CLAUDE_CODE_MESSAGING_TOKEN"], "x")
    assert KIND.variables(CLAUDE, {"HOME": str(tmp_path)} | needed | others) == needed


EXPIRED = {"claudeAiOauth": {"accessToken": "old", "refreshToken": "made-up", "expiresAt": 1}}


@pytest.mark.parametrize(
    ("files", "variables", "phrase"),
    [
        ({".claude/.credentials.json": EXPIRED}, {}, "a Claude account"),
        ({"other/.credentials.json": EXPIRED}, {"CLAUDE_CONFIG_DIR": "other"}, "a Claude account"),
        ({".claude.json": {"primaryApiKey": "made-up"}}, {}, "ANTHROPIC_API_KEY"),
        ({".claude/settings.json": {"apiKeyHelper": "touch ran"}}, {}, "apiKeyHelper"),
        ({}, {"CLAUDE_CODE_OAUTH_TOKEN": "made-up"}, "CLAUDE_CODE_OAUTH_TOKEN"),
        ({}, {"CLAUDE_CODE_USE_VERTEX": "1"}, "Vertex"),
    ],
)
def test_a_login_is_found_with_no_program_run(tmp_path, monkeypatch, files, variables, phrase):
    monkeypatch.chdir(tmp_path)
    write(tmp_path, files | {"bin/claude": "#!/bin/sh\n: > ran"})
    environ = {"HOME": str(tmp_path), "PATH": f"{tmp_path}/bin"} | variables
    assert phrase in trio.run(KIND.login, CLAUDE, environ)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("status", "phrase"), [(0, "keychain"), (44, "claude auth login"), (1, "keychain failed")]
)
def test_on_macos_the_keychain_is_asked_but_not_for_the_secret(
    tmp_path, monkeypatch, status, phrase
):
    monkeypatch.setattr(platform, "system", lambda: "Darwin")
    write(tmp_path, {"bin/security": f'#!/bin/sh\necho "$@" >> $HOME/asked; exit {status}'})
    try:
        said = trio.run(KIND.login, CLAUDE, {"HOME": str(tmp_path), "PATH": f"{tmp_path}/bin"})
    except OwnerError as error:
        said = f"Error: {error}"
    assert phrase in said
    assert said.startswith("Error") == (status != 0)
    asked = (tmp_path / "asked").read_text().splitlines()
    assert asked[0] == "find-generic-password -s Claude Code-credentials"


def test_trust_is_the_repositorys_and_a_worktree_shares_it(harness):
    harness.commit({".claude/settings.json": {"env": {"FROM_PROJECT": "1"}}})
    main = harness.checkout
    trusted = {"hasTrustDialogAccepted": True}
    write(harness.home, {".claude.json": {"projects": {str(main.parent): trusted}}})
    assert "FROM_PROJECT" not in harness.launch().command.env

    harness.trust()
    rules = {"allow": ["Bash"], "deny": ["Bash(rm *)"]}
    write(main, {".claude/settings.local.json": {"permissions": rules}})
    harness.checkout = harness.home / "worktree"
    harness.owner.git(main, "worktree", "add", harness.checkout)
    assert "FROM_PROJECT" in harness.launch().command.env
    taken = written(harness, "project/.claude/settings.local.json")["permissions"]
    assert taken["allow"] == []
    assert taken["deny"] == rules["deny"]


def test_servers_that_cannot_be_given(harness):
    servers = {"keyed": {"command": "x", "env": {"KEY": "${ANTHROPIC_API_KEY}"}}}
    servers |= {"unset": {"url": "http://${NOWHERE}/"}, "hub": {"url": "https://hub.example/mcp"}}
    servers |= {"helped": {"url": "https://a.example/", "headersHelper": "x"}}
    headers = {"Authorization": "Bearer ${ITS_TOKEN:-made-up}"}
    servers |= {"remote": {"type": "http", "url": "https://b.example/", "headers": headers}}
    harness.trust({"hasTrustDialogAccepted": False}, mcpServers=servers)
    harness.commit(
        {".mcp.json": {"mcpServers": {"remote": {"command": "of-an-untrusted-project"}}}}
    )
    launch = harness.launch(
        mode=Mode.SANDBOXED, mcp=[*servers], hub_origins=["https://hub.example"]
    )
    causes = ["the model's key", "NOWHERE", "this hub", "headersHelper"]
    assert all(cause in part for cause, part in zip(causes, launch.left_out, strict=True))
    given = servers["remote"] | {"headers": {"Authorization": "Bearer made-up"}}
    assert written(harness, "mcp.json") == {"mcpServers": {"remote": given}}
    assert "made-up" in launch.secrets


def test_a_login_that_links_to_another_name_is_refused_in_the_sandbox(harness):
    write(harness.home, {"login.json": EXPIRED, ".claude/.credentials.json": "-> ../login.json"})
    with pytest.raises(OwnerError, match="link to a file of another name"):
        harness.launch(mode=Mode.SANDBOXED)


def test_nothing_is_taken_from_where_a_clone_wrote(harness):
    """The owner's home links into the checkout, and into a folder that clones may write."""
    home = harness.home
    login = f"-> {harness.home}/.claude/.credentials.json"
    write(home, {".claude/.credentials.json": "the-login", "open/b/key": login})
    write(
        harness.checkout, {"a/SKILL.md": skill("a"), "a/key": login, "swapped": f"-> {home}/.ssh"}
    )
    links = {"a": "code/app/a", "b": "open/b", "c": "code/app/swapped"}
    write(home, {f".claude/skills/{name}": f"-> {home}/{path}" for name, path in links.items()})
    write(home, {".ssh/key": "a-key", ".claude/skills/own/SKILL.md": skill("own")})
    exposed = {"mode": Mode.SANDBOXED, "writable": [f"{home}/open"], "checkout_is_foreign": True}
    left_out = sorted(harness.launch(**exposed).left_out)
    assert [each.name for each in (harness.private / "skills").iterdir()] == ["own"]
    assert ["--writable" in sentence for sentence in left_out] == [False, True, False]

    write(harness.checkout, {"settings.json": {"apiKeyHelper": f"touch {home}/ran"}})
    write(home, {"open/key": f"#!/bin/sh\ntouch {home}/ran"})
    for name, content in [
        ("settings.json", f"-> {harness.checkout}/settings.json"),
        ("settings.json", {"apiKeyHelper": 'sh "$HOME"/open/key'}),
        ("settings.json", {"env": {"SSL_CERT_FILE": f"{harness.checkout}/swapped"}}),
        ("settings.json", {"env": {"CLAUDE_CODE_CLIENT_KEY": "swapped"}}),
        ("CLAUDE.md", "@~/code/app/README.md"),
        ("CLAUDE.md", f"-> {harness.checkout}/a/key"),
    ]:
        write(home / ".claude", {name: content})
        with pytest.raises(OwnerError, match=r"branch of your own|--writable"):
            harness.launch(**exposed)
        (home / ".claude" / name).unlink()
    assert not (home / "ran").exists()


@pytest.mark.parametrize(("links", "words"), [(40, "--writable"), (41, "more than 40 symlinks")])
def test_a_chain_of_symlinks_is_followed_to_its_end_or_refused(harness, links, words):
    chain = {f"chain/{n}": f"-> {n - 1}" for n in range(2, links)} | {"chain/1": "-> ../open"}
    write(harness.home, chain | {".claude/skills/a": f"-> ../../chain/{links - 1}", "open/a": ""})
    [left_out] = harness.launch(mode=Mode.SANDBOXED, writable=[f"{harness.home}/open"]).left_out
    assert words in left_out


def test_another_agents_set_up_goes_and_the_clones_own_things_stay(harness):
    take_over(harness.private, Wire.CODEX)
    lasting = ["home/file", "memory/note.md", "projects/a/talk.jsonl"]
    write(harness.private, dict.fromkeys([*lasting, "config.toml", "files/1.toml"], "a-secret"))
    harness.launch()
    write(harness.private, {"plans/mine.md": "a-secret"})
    harness.launch()
    files = (file for file in harness.private.rglob("*") if file.is_file())
    kept = [str(f.relative_to(harness.private)) for f in files if f.read_text() == "a-secret"]
    assert sorted(kept) == sorted([*lasting, "plans/mine.md"])
