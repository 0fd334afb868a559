"""Opening a path of a workspace with our own rights, where no link or race can lead us out."""

import contextlib
import errno
import os
from collections.abc import Callable, Iterator
from pathlib import Path, PurePosixPath

_MOST_LINKS = 40
# A named pipe must not make us wait.
_FLAGS = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY | os.O_CLOEXEC


class Outside(OSError):
    """The path, or a link on it, leaves the folder."""


@contextlib.contextmanager
def opened(
    root: Path, path: str, inspect: Callable[[str], object] = lambda _: None
) -> Iterator[int]:
    """A descriptor of `path`. Each name is opened in the folder before it, and the system follows
    no link: we do, by its text. `inspect` sees each real path on the way, and may raise."""
    descriptors, names, links = [os.open(root, _FLAGS | os.O_DIRECTORY)], list[str](), 0

    def step_back() -> None:
        if not names:
            raise Outside
        names.pop()
        os.close(descriptors.pop())

    def steps(text: str) -> list[str]:
        target = PurePosixPath(text)
        if not target.is_absolute():
            return list(target.parts)
        if not target.is_relative_to(root):
            raise Outside
        return [".."] * len(names) + list(target.relative_to(root).parts)

    try:
        rest = steps(path)
        while rest:
            name = rest.pop(0)
            if name == "..":
                step_back()
                continue
            inspect("/".join([*names, name]))
            try:
                descriptors.append(os.open(name, _FLAGS, dir_fd=descriptors[-1]))
                names.append(name)
            except OSError as error:
                if error.errno != errno.ELOOP or (links := links + 1) > _MOST_LINKS:
                    raise
                rest = steps(os.readlink(name, dir_fd=descriptors[-1])) + rest
        yield descriptors[-1]
    finally:
        for descriptor in descriptors:
            os.close(descriptor)


def first_bytes(descriptor: int, most: int) -> bytes:
    with open(descriptor, "rb", closefd=False) as file:
        return file.read(most) or b""
