"""Whatever is typed, a command ends with its own words, and prints nothing that a terminal obeys.

No hub runs and no agent is installed, so none of these starts a clone or reaches a network.
"""

from hypothesis import example, given, settings
from hypothesis import strategies as st

from shadowclone_hub.cli.main import commands
from tests.support.in_process import run_here

ODDITIES = (
    *("", " ", ",", "/", ".", "~nobody-at-all", "~nobody-at-all/", "'", "a\nb", "\x1b[2J"),
    *("\udcff", "/\udcff", "x" * 5000, "/" + "x" * 5000, "9" * 5000, "nan", "-1", "\u00b2"),
    *("https://[", "https://a:99999/b", "https://\udcff/b"),
)
# Each command with the arguments that it needs. Any of those may be replaced.
COMMANDS = {
    "repo add": ["~/project"],
    "repo remove": ["project"],
    "agent add": ["mine", "no-such-program"],
    "agent remove": ["mine"],
    "config set": ["origins", "a.example"],
    "allow": ["loopback"],
    "clients revoke": ["id"],
    "nodes remove": ["name"],
    "expose": ["--url", "https://hub.example.com"],
    "notify": [],
    "clone start": ["task"],
    "clone list": [],
    "clone undo": ["aaaaaaaa"],
    "clone sessions": [],
    "clone send": ["aaaaaaaa", "text"],
    "clone answer": ["aaaaaaaa", "question", "text"],
    "clone run": ["aaaaaaaa", "true"],
    "clone cat": ["aaaaaaaa", "path"],
    **{
        f"clone {name}": ["aaaaaaaa"]
        for name in (
            *("show", "diff", "open", "archive", "delete", "logs", "merge", "preview"),
            *("publish", "report", "stop", "turns"),
        )
    },
    "repo try": ["no-such-project"],
    "schedule add": ["task", "--when", "@daily"],
    "schedule list": [],
    "schedule remove": ["saaaaaaaa"],
    "schedule resume": ["saaaaaaaa"],
    "pair": [],
    "restore": ["no-such-file"],
    "link": ["--config", "no-such-file"],
}


def places():
    """The words before and after each place where text can be typed."""
    for name, arguments in COMMANDS.items():
        command = commands
        for word in name.split():
            command = command.commands[word]
        for at, argument in enumerate(arguments):
            if not argument.startswith("--"):
                yield [*name.split(), *arguments[:at]], arguments[at + 1 :]
        for option in command.params:
            if option.param_type_name == "option" and not option.is_flag:
                yield [*name.split(), *arguments, option.opts[0]], []


def test_any_text_in_any_place(owner):
    owner.repository()
    owner.env["PATH"] = str(owner.bin)
    owner.install("git")
    words = st.sampled_from(ODDITIES) | st.text(st.characters(min_codepoint=1, codec="utf-8"))

    @settings(max_examples=100)
    @given(st.sampled_from(list(places())), words.filter(lambda word: word != "-"))
    @example((["repo", "remove"], []), "~nobody-at-all")
    def check(place, word):
        done = run_here(owner, *place[0], word, *place[1], exits=None)
        assert done.returncode in (0, 1, 2)
        assert done.stderr or not done.returncode
        assert "\x1b" not in done.stdout + done.stderr

    check()
