"""Runs another program to its end, within a deadline."""

import subprocess
from collections.abc import Callable, Mapping
from pathlib import Path

import attrs
import trio

from shadowclone_hub.base.errors import OwnerError
from shadowclone_hub.base.text import one_line

_SECONDS = 30


class ProgramStuck(OwnerError):
    """The program did not end in time, and was killed."""


@attrs.frozen
class Finished:
    status: int
    stdout: str
    stderr: str

    @property
    def ok(self) -> bool:
        return self.status == 0

    @property
    def complaint(self) -> str:
        return one_line(self.stderr or self.stdout).rstrip(".") or f"exit status {self.status}"


async def run(
    *command: str,
    seconds: float = _SECONDS,
    env: Mapping[str, str] | None = None,
    on_line: Callable[[str], object] = lambda _: None,
) -> Finished:
    """`on_line` gets each line of stdout as it comes."""
    name, stdout, stderr = Path(command[0]).name, bytearray(), bytearray()
    try:
        process = await trio.lowlevel.open_process(
            command,
            env=env,
            cwd="/",
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
        )
    except OSError as error:
        return Finished(127, "", f"{name}: {error.strerror}")
    assert process.stdout is not None
    assert process.stderr is not None
    try:
        with trio.move_on_after(seconds):
            async with trio.open_nursery() as nursery:
                nursery.start_soon(_collect, process.stdout, stdout, on_line)
                nursery.start_soon(_collect, process.stderr, stderr, lambda _: None)
            return Finished(await process.wait(), _text(stdout), _text(stderr))
    finally:
        process.kill()
        with trio.CancelScope(shield=True):
            await process.wait()
    raise ProgramStuck(f"{name} did not answer in {seconds:g} s. Check that it works by hand.")


async def _collect(
    pipe: trio.abc.ReceiveStream, output: bytearray, on_line: Callable[[str], object]
) -> None:
    reported = 0
    async with pipe:
        async for chunk in pipe:
            output += chunk
            while end := output.find(b"\n", reported) + 1:
                on_line(_text(output[reported:end]).rstrip())
                reported = end


def _text(output: bytearray) -> str:
    return output.decode(errors="replace")
