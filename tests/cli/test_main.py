"""The program around the commands: help, the version, completion and exit statuses."""

import importlib.metadata
import subprocess
import sys

import click
import pytest

from shadowclone_hub.cli.main import commands
from tests.support.waiting import PATIENCE


def all_commands(command=commands, context=None):
    context = click.Context(command, context)
    yield command
    for name in command.list_commands(context) if isinstance(command, click.Group) else ():
        yield from all_commands(command.get_command(context, name), context)


def test_help_lists_each_command_with_a_whole_sentence(owner):
    words = " ".join(owner.run("--help").stdout.split())
    for name, command in commands.commands.items():
        assert f" {name} {command.get_short_help_str(100)} " in words
    assert "... " not in words.partition("Options:")[2]
    assert not owner.home.root.exists()


def test_each_command_and_option_is_explained():
    for command in all_commands():
        assert command.help, command.name
        options = [each for each in command.params if isinstance(each, click.Option)]
        assert [each.name for each in options if not each.help] == [], command.name


def test_the_version_is_the_installed_one(owner):
    version = importlib.metadata.version("shadowclone-hub")
    assert owner.run("--version").stdout == f"shadowclone-hub {version}\n"


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        ((), "Begin with"),
        (("stauts",), "status"),
        (("serve", "--port", "http"), "--port"),
        (("config", "set", "name"), "VALUE"),
    ],
)
def test_a_usage_error_exits_2(owner, arguments, advice):
    assert advice in owner.run(*arguments, exits=2).stderr


def test_a_command_may_be_typed_in_any_case(owner):
    assert owner.run("Config", "SET", "keep-days", "3").stdout == "keep-days = 3\n"


def test_a_home_that_cannot_be_made_is_one_line_and_exits_1(owner):
    owner.home.root.write_text("in the way")
    [line] = owner.run("status", exits=1).stderr.splitlines()
    assert line.startswith(f"{owner.home.root}: File exists.")


@pytest.mark.parametrize(
    ("typed", "offered"),
    [("un", "unlock"), ("config set max-c", "max-clones"), ("serve --p", "--port")],
)
def test_bash_completes_with_the_line_that_help_gives(owner, typed, offered):
    launcher = owner.bin / "shadowclone-hub"
    launcher.write_text(f'#!/bin/sh\nexec "{sys.executable}" -m shadowclone_hub "$@"\n')
    launcher.chmod(0o755)
    script = f"""
        {commands.epilog.splitlines()[-1]}
        COMP_WORDS=(shadowclone-hub {typed}) COMP_CWORD={len(typed.split())}
        _shadowclone_hub_completion shadowclone-hub
        echo "${{COMPREPLY[@]}}"
    """
    done = subprocess.run(
        ["bash", "-c", script], env=owner.env, capture_output=True, text=True, timeout=PATIENCE
    )
    assert done.stdout.split() == [offered], done.stderr


@pytest.mark.parametrize("arguments", ["status", "--help"])
def test_quick_commands_import_no_server(owner, arguments):
    owner.env["PYTHONPROFILEIMPORTTIME"] = "1"
    imported = {line.split()[-1] for line in owner.run(arguments).stderr.splitlines()}
    assert "click" in imported
    assert not imported & {"mcp", "quart", "hypercorn"}
