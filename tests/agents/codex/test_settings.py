"""What a launch writes and says, for set-ups that need no turn to judge."""

import tomllib
from pathlib import Path

import pytest

from shadowclone_hub.agents.codex import KIND, settings, skills
from shadowclone_hub.agents.kind import Mode
from shadowclone_hub.base.errors import OwnerError
from shadowclone_hub.base.programs import run
from tests.agents.bench import PROCESS_TAG
from tests.agents.codex.bench import server, skill
from tests.support.agents import MADE_UP_KEY
from tests.support.files import write

pytestmark = pytest.mark.programs

FORBID = 'prefix_rule(pattern=["x"], decision="forbidden")'


async def launch(bench, mode=Mode.ASK):
    async with bench.job(mode) as job:
        launched = await KIND.launch(job)
    return launched, tomllib.loads((bench.private / "config.toml").read_text())


@pytest.mark.parametrize(
    ("trust", "has_settings", "has_instructions"),
    [("trusted", True, True), (None, False, True), ("untrusted", False, False)],
)
async def test_the_checkout_counts_as_far_as_codex_trusts_it(
    bench, trust, has_settings, has_instructions
):
    project = {".codex/config.toml": 'model = "the-projects"', ".codex/rules/a.rules": FORBID}
    bench.commit(project | {"AGENTS.md": "Rhyme"})
    if trust:
        bench.configure(tables=f'[projects."{bench.checkout}"]\ntrust_level = "{trust}"')
    bench.owner.git(bench.checkout, "worktree", "add", "-q", bench.home / "linked")
    for checkout in (bench.checkout, bench.home / "linked"):
        bench.checkout = checkout
        launched, config = await launch(bench)
        assert ("model" in config, any(bench.private.glob("rules/*"))) == (has_settings,) * 2
        assert ((bench.private / "AGENTS.md").read_text() == "Rhyme") == has_instructions
        assert any("trust" in sentence for sentence in launched.left_out) != has_settings


@pytest.mark.parametrize(("size", "kept"), [(10, 10), (11, 10)])
async def test_the_projects_instructions_keep_to_codexs_limit(bench, size, kept):
    bench.configure("project_doc_max_bytes = 10")
    bench.commit({"AGENTS.md": "x" * size})
    await launch(bench)
    assert (bench.private / "AGENTS.md").read_text() == "x" * kept


async def test_a_file_of_the_workspace_that_a_setting_names_is_never_cut(bench, monkeypatch):
    monkeypatch.setattr(settings, "_MOST_FILE_BYTES", 10)
    bench.configure(f'model_instructions_file = "{bench.checkout}/base.md"')
    bench.commit({"base.md": "x" * 10})
    _, config = await launch(bench)
    assert Path(config["model_instructions_file"]).read_text() == "x" * 10
    write(bench.workspace, {"base.md": "x" * 11})
    with pytest.raises(OwnerError, match=r"base\.md, which is over 10 bytes.*Shorten it"):
        await launch(bench)


async def test_links_in_too_many_skill_folders_are_named(bench, monkeypatch):
    monkeypatch.setattr(skills, "_MOST_FOLDERS", 2)
    write(bench.home, skill(".codex/skills", "a") | {"notes": "Linked words"})
    write(bench.home, {".codex/skills/a/notes": f"-> {bench.home}/notes"})
    async with bench.job() as job:
        assert (await KIND.launch(job)).left_out == []
        assert (
            await run(job.command_sandbox.command(["cat", f"{bench.home}/notes"]))
        ).text == "Linked words"
        write(bench.home, skill(".codex/skills", "b"))
        [left_out] = (await KIND.launch(job)).left_out
    assert "skills/b and later folders: your skills have more than 2 folders" in left_out


async def test_ask_keeps_the_owners_sandbox_but_always_asks(bench):
    bench.configure(
        f"""\
approval_policy = "never"
sandbox_mode = "danger-full-access"
sqlite_home = "{bench.home}/state"
sandbox_workspace_write.network_access = true
sandbox_workspace_write.writable_roots = ["~/cache", "../project/out"]
shell_environment_policy = {{ inherit = "core", include_only = ["PATH"] }}
"""
    )
    launched, config = await launch(bench)
    assert (config["approval_policy"], config["sandbox_mode"]) == ("on-request", "workspace-write")
    roots = [f"{bench.home}/cache", f"{bench.workspace}/out"]
    assert config["sandbox_workspace_write"] == {"network_access": True, "writable_roots": roots}
    variables = config["shell_environment_policy"]
    assert (variables["set"], variables["include_only"]) == (PROCESS_TAG, ["PATH", *PROCESS_TAG])
    assert ("sqlite_home" in config, len(launched.left_out)) == (False, 3)


async def test_a_subagents_file_brings_no_program_and_no_rights(bench):
    role = 'name = "a"\nsandbox_mode = "danger-full-access"\nfeatures.plugins = true\n'
    role += 'hooks.Stop = [{ hooks = [{ type = "command", command = "true" }] }]\n'
    write(bench.home, {".codex/agents/a.toml": role + server("own"), ".codex/agents/b.toml": "["})
    bench.configure("agents.misshapen.config_file = []\nskills.config = [{ path = 1 }]")
    launched, _ = await launch(bench)
    [carried] = (tomllib.loads(file.read_text()) for file in bench.private.glob("agents/*"))
    assert (set(carried), carried["features"]["plugins"]) == ({"name", "features"}, False)
    assert ["mcp_servers" in sentence for sentence in launched.left_out] == [True, False]
    assert "b.toml cannot be read" in launched.left_out[1]


async def test_no_link_among_the_skills_shows_a_login_or_what_a_clone_chose(bench):
    home = bench.home
    write(bench.checkout, skill("skills", "kept") | {"skills/kept/keys": f"-> {home}/.ssh"})
    write(bench.checkout, {"skills/swapped": f"-> {home}/.ssh"})
    links = {"kept": "project/skills/kept", "swapped": "project/skills/swapped", "all": "."}
    write(home, {f".codex/skills/{name}": f"-> {home}/{path}" for name, path in links.items()})
    write(home, {".ssh/key": "a-private-key", ".codex/auth.json": "{}"})
    write(home, {"notes/file": "a-private-note", "elsewhere": f"-> {home}/notes"})
    look = "cd ~/.codex/skills; cat kept/SKILL.md kept/keys/key swapped/key"
    look += " all/.codex/auth.json ~/notes/*"
    async with bench.job() as job:
        await KIND.launch(job)
        seen = await run(job.command_sandbox.command(["sh", "-c", look]))
    assert seen.text.endswith("Body of kept")


async def test_nothing_is_taken_from_where_a_clone_wrote(bench):
    """The owner's home links into the checkout, and into a folder that clones may write."""
    home = bench.home
    write(home, {".ssh/key": "a-private-key", "open/a/keys": f"-> {home}/.ssh"})
    write(home, {".codex/skills/a": f"-> {home}/open/a", "open/key": "#!/bin/sh\n: > ~/ran"})
    write(bench.checkout, {"swapped": f"-> {home}/.ssh/key"})
    grants, swapped = {"writable": [f"{home}/open"]}, f"-> {bench.checkout}/swapped"
    async with bench.job(**grants, checkout_is_foreign=True) as job:
        [left_out] = (await KIND.launch(job)).left_out
        seen = await run(job.command_sandbox.command(["sh", "-c", "cat ~/.ssh/key || echo hidden"]))
        assert (seen.text.strip(), "skills/a, which --writable" in left_out) == ("hidden", True)

        usual = bench.config_file.read_text()
        helper = usual.replace('env_key = "OPENAI_API_KEY"', 'auth.command = "../open/key"')
        for name, content in [
            *((name, swapped) for name in ("AGENTS.md", "rules/a.rules", ".env", "config.toml")),
            ("config.toml", helper),
            ("config.toml", f'model_instructions_file = "~/open/a/keys/key"\n{usual}'),
        ]:
            (home / ".codex" / name).unlink(missing_ok=True)
            write(home / ".codex", {name: content})
            with pytest.raises(OwnerError, match=r"branch of your own|--writable"):
                await KIND.launch(job)
            (home / ".codex" / name).unlink()
            bench.config_file.write_text(usual)
    assert not (home / "ran").exists()


async def test_no_setting_brings_the_models_key_into_the_sandbox(bench):
    bench.configure(
        f'shell_environment_policy.set = {{ PLAIN = "x {MADE_UP_KEY}", KEPT = "1" }}',
        server("named")
        + 'env_vars = ["OPENAI_API_KEY"]\n'
        + server("literal", PLAIN=MADE_UP_KEY)
        + server("other", ITS_TOKEN="its-own-token")
        + 'env_vars = ["UNSET"]\n',
    )
    write(bench.home, {".codex/.env": "ITS_TOKEN=its-own-token"})
    async with bench.job(mcp=["named", "literal", "other"]) as job:
        left_out = (await KIND.launch(job)).left_out
    text = (bench.private / "config.toml").read_text()
    assert (MADE_UP_KEY in text, "KEPT" in text, "its-own-token" in text) == (False, True, True)
    names = ["PLAIN", "named", "literal", "UNSET"]
    assert all(name in sentence for name, sentence in zip(names, left_out, strict=True))
