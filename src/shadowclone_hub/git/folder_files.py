"""Reading and writing the small files of a git folder directly, which spares a run of git each."""

import contextlib
import stat
from collections.abc import Mapping
from pathlib import Path

from shadowclone_hub.base.files import put
from shadowclone_hub.base.text import decode


def packed_refs_text(refs: Mapping[str, str]) -> str:
    """Return the content of a `packed-refs` file that gives each name its object."""
    return "".join(f"{tip} {name}\n" for name, tip in sorted(refs.items()))


def config_text(config: Mapping[str, str]) -> str:
    """Return the lines of a config file that set these dotted keys."""
    text = ""
    for key, value in config.items():
        section, _, rest = key.partition(".")
        subsection, _, name = rest.rpartition(".")
        header = f"{section} {_quoted(subsection)}" if subsection else section
        text += f"[{header}]\n\t{name} = {_quoted(value)}\n"
    return text


def read_file(file: Path) -> str:
    """Return a file's text and a line end, so that more can follow, or "" if there is no file."""
    with contextlib.suppress(FileNotFoundError, NotADirectoryError, IsADirectoryError):
        return decode(file.read_bytes(), "surrogateescape") + "\n"
    return ""


def write_file(file: Path, text: str) -> None:
    """Replace a file in one step, unless it has this text already."""
    data = text.encode(errors="surrogateescape")
    with contextlib.suppress(OSError):
        facts = file.lstat()
        if stat.S_ISREG(facts.st_mode) and facts.st_size == len(data) and file.read_bytes() == data:
            return
    put(file, data)


def append_to_file(file: Path, text: str) -> None:
    """Add text at a file's end."""
    with file.open("ab") as end:
        end.write(text.encode(errors="surrogateescape"))


def _quoted(text: str) -> str:
    escaped = text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n")
    return f'"{escaped}"'
