"""One rich configuration, run by the real Claude Code locally and as a clone in each mode."""

import json
import re

import pytest

from shadowclone_hub.agents.claude.permissions import DENIED_TOOLS
from shadowclone_hub.agents.driver import Deny, Did, Requested, Saw, Scope
from shadowclone_hub.agents.kind import Mode
from tests.agents.claude.harness import skill
from tests.support.files import write
from tests.support.model import Run, Use
from tests.support.programs import ROOT, program

pytestmark = pytest.mark.programs

AT_FIRST = """global import home_import home parent user_rule memory language style_body own helper
linked plugged plugged_agent plugged_command project project_import project_rule local local_import
shared ship tester"""
LATER = "skill_body subfolder project_paths user_paths of_web"
# The lines of a first request that may differ. docs/reference/claude-code.md lists them.
LISTED = (
    "^You work unattended in your own copy",
    "^You are .*Claude Agent SDK.$",  # its first sentence, which a briefing changes
    f"^({'|'.join(DENIED_TOOLS)}|TodoWrite)$",
    # CLAUDE.local.md comes from an added folder.
    r"^Contents of (ROOT/CLAUDE.local.md|X \(user's private project)|^MARK_local ",
    "^- Additional working directories:$|^- X$",
)


def set_up(harness):
    home = harness.home
    plugin = ".claude/plugins/cache/market/kit/1"
    user_rules = {
        "allow": ["Bash(git commit *)", "Bash(python3 -c 1)"],
        "ask": ["Edit(migrations/**)", "Bash(touch asked*)"],
        "deny": [f"Read(/{harness.checkout}/by-path)", "Read(~/code/**/*.pem)", "Read(/mine/**)"],
    }
    settings = {"model": "sonnet", "effortLevel": "low", "outputStyle": "style"}
    settings |= {"language": "MARK_language", "enabledPlugins": {"kit@market": True}}
    settings |= {"env": {"GREETING": "hello", "CLAUDE_CODE_MAX_OUTPUT_TOKENS": "4321"}}
    installed = {"scope": "user", "installPath": str(home / plugin), "version": "1"}
    settings |= {"sandbox": {"enabled": False}}  # which `ask` would otherwise turn on
    market = {"source": {"source": "github", "repo": "made/up"}, "lastUpdated": "2100-01-01"}
    memory = re.sub(r"\W|_", "-", str(harness.checkout))
    write(
        home,
        {
            ".claude/settings.json": "\ufeff" + json.dumps(settings | {"permissions": user_rules}),
            ".claude/CLAUDE.md": "-> ../dotfiles/claude.md",
            "dotfiles/claude.md": "MARK_global @more.md and @~/notes.md",
            "dotfiles/more.md": "MARK_import",
            "notes.md": "MARK_home_import",
            "CLAUDE.md": "MARK_home",
            "code/CLAUDE.md": "MARK_parent",
            ".claude/rules/all.md": "MARK_user_rule",
            ".claude/rules/sql.md": '---\npaths: ["**/*.sql"]\n---\nMARK_user_paths',
            ".claude/skills/linked": "-> ../../dotfiles/skill",
            "dotfiles/skill/SKILL.md": skill("linked", body="MARK_skill_body"),
            "dotfiles/skill/run.sh": "#!/bin/sh\necho script ran",
            ".claude/commands/own.md": skill("own"),
            ".claude/agents/helper.md": skill("helper"),
            ".claude/output-styles/style.md": skill("style", body="MARK_style_body"),
            f".claude/projects/{memory}/memory/MEMORY.md": "MARK_memory",
            ".claude/mine/file": "words",
            f"{plugin}/.claude-plugin/plugin.json": {"name": "kit"},
            f"{plugin}/skills/plugged/SKILL.md": skill("plugged"),
            f"{plugin}/agents/plugged_agent.md": skill("plugged_agent"),
            f"{plugin}/commands/plugged_command.md": skill("plugged_command"),
            ".claude/plugins/installed_plugins.json": {
                "version": 2,
                "plugins": {"kit@market": [installed]},
            },
            ".claude/plugins/known_marketplaces.json": {
                "market": market
                | {"installLocation": f"{home}/.claude/plugins/marketplaces/market"}
            },
            ".claude/plugins/marketplaces/market/.claude-plugin/marketplace.json": {
                "name": "market",
                "owner": {"name": "Made Up"},
                "plugins": [{"name": "kit", "source": {"source": "github", "repo": "made/kit"}}],
            },
        },
    )
    project_rules = {"allow": ["Bash(python3 -c 2)"], "deny": ["Read(./.env)", "Edit(/frozen/**)"]}
    harness.commit(
        {
            ".gitignore": "*.local.*\n",
            "CLAUDE.md": "MARK_project @docs/guide.md",
            "docs/guide.md": "MARK_project_import",
            "docs/private.md": "MARK_local_import",
            "web/CLAUDE.md": "MARK_subfolder",
            "web/a.sql": "select 1",
            "web/.claude/skills/of_web/SKILL.md": skill("of_web"),
            "web/.claude/settings.json": {"permissions": {"deny": ["Read(/a.sql)"]}},
            ".claude/rules/all.md": "MARK_project_rule",
            ".claude/rules/web.md": '---\npaths: ["web/**"]\n---\nMARK_project_paths',
            ".claude/skills/shared/SKILL.md": skill("shared"),
            ".claude/commands/ship.md": skill("ship"),
            ".claude/agents/tester.md": skill("tester"),
            ".claude/settings.json": {"permissions": project_rules},
            **dict.fromkeys((".env", "by-path", "keys/a.pem", "frozen/a"), "words"),
        }
    )
    local = {"permissions": {"deny": ["Bash(echo never)"]}, "env": {"GREETING": "hi"}}
    write(harness.checkout, {".claude/settings.local.json": local})
    write(harness.checkout, {"CLAUDE.local.md": "MARK_local @docs/private.md"})


def table(root, home):
    """Each call, with what happens locally, and in `sandboxed` if that differs."""

    def read(path):
        return Use("Read", {"file_path": str(root / path)})

    def create(path):
        return Use("Write", {"file_path": str(root / path), "content": "words"})

    return [
        (read("web/a.sql"), "runs"),
        (create("new"), "runs"),
        (Use("Skill", {"skill": "linked"}), "runs"),
        (read(home / ".claude/skills/linked/run.sh"), "asks", "runs"),
        (Run("git commit -q --allow-empty -m Mine"), "runs"),
        (Run("python3 -c 1"), "runs"),
        (Run("python3 -c 2"), "runs"),
        (Run("python3 -c 3"), "asks", "runs"),
        (Run('test "$GREETING" = hi'), "asks", "runs"),
        (Run("~/.claude/skills/linked/run.sh"), "asks", "runs"),
        (create("migrations/1"), "asks by rule"),
        (Run("touch asked"), "asks by rule"),
        (Run("echo $(touch asked)"), "asks by rule"),
        (Run("python3 -c 3 && touch asked"), "asks", "asks by rule"),
        (read(".env"), "denied"),
        (Run("cat .env"), "denied"),
        (read("by-path"), "denied"),
        (read("keys/a.pem"), "denied"),
        (read(home / ".claude/mine/file"), "denied"),
        (create("frozen/b"), "denied"),
        (Run("echo never"), "denied"),
    ]


def decisions(turn):
    found = []
    for event in turn:
        match event:
            case Did():
                found.append("runs")
            case Requested(by_rule=by_rule):
                found[-1] = "asks by rule" if by_rule else "asks"
            case Saw(text) if found[-1] == "runs" and re.search("denied|Exit code|error", text):
                found[-1] = "denied" if "denied" in text else text
    return found


def marks(request):
    return set(re.findall(r"MARK_\w+", json.dumps(request)))


def lines(request, harness, root):
    """The request's words, without the folders and ids that have to differ."""

    def texts(value):
        if isinstance(value, str):
            yield value
        for part in value.values() if isinstance(value, dict) else ():
            yield from texts(part)
        for part in value if isinstance(value, list) else ():
            yield from texts(part)

    text = "\n".join(texts([request["system"], request["messages"]])).replace(str(root), "ROOT")
    text = re.sub(
        rf"{re.escape(str(harness.home))}/\S+|script-\w+|cc_version=\S+|/tmp/claude-\S+", "X", text
    )
    return set(filter(None, map(str.strip, text.splitlines())))


def test_a_clone_has_the_first_request_and_the_decisions_of_a_local_session(harness):
    set_up(harness)
    harness.make_workspace()

    def run(how, root, **options):
        steps = [row[0] for row in table(root, harness.home)]
        return how(*steps, reply=lambda _: Deny("No."), **options)

    local = run(harness.local_session, harness.checkout)
    rows = table(harness.checkout, harness.home)
    first = local.requests[0]
    assert decisions(local) == [row[1] for row in rows]
    assert marks(first) == {f"MARK_{name}" for name in AT_FIRST.split()}
    assert marks(local.requests[-1]) - marks(first) == {f"MARK_{name}" for name in LATER.split()}

    for mode in Mode:
        harness.owner.git(harness.workspace, "reset", "-q", "--hard", "origin/main")
        harness.owner.git(harness.workspace, "clean", "-qfd")
        clone = run(harness.turn, harness.workspace, mode=mode)
        assert decisions(clone) == [row[-1 if mode is Mode.SANDBOXED else 1] for row in rows]
        assert marks(clone.requests[0]) == marks(first)
        assert marks(clone.requests[-1]) ^ marks(local.requests[-1]) == {"MARK_of_web"}
        assert [part.partition(".")[0] for part in clone.launch.left_out] == [
            "The skills in web are left out"
        ]

        own = clone.requests[0]
        differing = lines(first, harness, harness.checkout) ^ lines(own, harness, harness.workspace)
        assert [line for line in differing if not re.search("|".join(LISTED), line)] == []
        theirs, ours = ({tool["name"]: tool for tool in each["tools"]} for each in (first, own))
        changed = {name for name in theirs | ours if theirs.get(name) != ours.get(name)}
        assert changed - set(DENIED_TOOLS) == {"Agent", "Bash"}  # neither runs in the background
        rest = first.keys() - {"system", "messages", "tools", "metadata"}
        assert {key: own[key] for key in rest} == {key: first[key] for key in rest}
        assert own["max_tokens"] == 4321
        assert "sonnet" in own["model"]


def test_the_docs_list_each_tool_that_differs():
    page = (ROOT / "docs/reference/claude-code.md").read_text()
    assert [name for name in (*DENIED_TOOLS, "TodoWrite") if f"`{name}`" not in page] == []


def test_a_subfolder_has_its_own_settings_and_its_parents_instructions(harness):
    set_up(harness)
    harness.make_workspace()

    def run(how, root, **options):
        reads = [Use("Read", {"file_path": str(root / "web/a.sql")})]
        steps = [*reads, Run("echo never"), Run("pwd"), Run("python3 -c 2")]
        return how(*steps, folder="web", reply=lambda _: Deny("No."), **options)

    local = run(harness.local_session, harness.checkout)
    assert decisions(local) == ["denied", "denied", "runs", "asks"]
    assert {"MARK_of_web", "MARK_subfolder", "MARK_shared", "MARK_local"} < marks(local.requests[0])
    for mode in (Mode.ASK, Mode.SANDBOXED):
        clone = run(harness.turn, harness.workspace, mode=mode)
        assert decisions(clone) == [*decisions(local)[:3], "asks" if mode is Mode.ASK else "runs"]
        assert clone.outputs[2] == str(harness.workspace / "web")
        assert marks(clone.requests[0]) == marks(local.requests[0])
        assert clone.launch.left_out == []


def test_its_own_sandbox_is_on_in_ask_unless_the_owner_turns_it_off(harness):
    program("bwrap"), program("socat")
    harness.commit({"work.sh": "touch mine ~/outside"})
    turn = harness.turn(Run("sh work.sh"), reply=lambda _: Deny("No."))
    assert turn.of(Requested) == []
    assert not (harness.home / "outside").exists()
    assert harness.owner.git(harness.workspace, "status", "--short") == "?? mine"

    write(harness.home, {".claude/settings.json": {"sandbox": {"enabled": False}}})
    turn = harness.turn(Run("sh work.sh"), reply=lambda _: Deny("No."))
    assert [request.command for request in turn.of(Requested)] == ["sh work.sh"]


def test_it_asks_where_its_own_sandbox_cannot_start(harness):
    write(harness.owner.bin, {"bwrap": "#!/bin/sh\nexit 1"})
    (harness.owner.bin / "bwrap").chmod(0o755)
    harness.commit({"work.sh": "touch mine"})
    assert len(harness.turn(Run("sh work.sh")).of(Requested)) == 1
    assert (harness.workspace / "mine").exists()


def test_the_owners_own_sandbox_makes_ask_quiet(harness):
    program("bwrap"), program("socat")  # Claude Code's own sandbox needs them
    sandbox = {
        "enabled": True,
        "autoAllowBashIfSandboxed": True,
        "filesystem": {"denyRead": ["./closed"]},
    }
    harness.commit({".claude/settings.json": {"sandbox": sandbox}, "closed/file": "closed words"})
    harness.commit({"work.sh": "touch mine ~/outside; cat closed/file"})
    steps = [Run("sh work.sh")]
    steps += [Run("python3 -c 1", {"dangerouslyDisableSandbox": True})]
    turn = harness.turn(*steps, reply=lambda _: Deny("No."))
    assert [request.scope for request in turn.of(Requested)] == [Scope.ESCAPE]
    assert not (harness.home / "outside").exists()
    assert "closed words" not in turn.heard
    assert harness.owner.git(harness.workspace, "status", "--short") == "?? mine"
