"""Scaling a clone's image.

Its bytes are a stranger's, so Pillow reads them in another process, which is confined as the clone
is.
"""

import base64
import importlib.util
import re
import sys
import tempfile
from pathlib import Path

import attrs

from shadowclone_hub.base.programs import run
from shadowclone_hub.model.refusal import Code, Refusal
from shadowclone_hub.model.results import PICTURE_SIZE, Picture
from shadowclone_hub.sandbox import OwnSandbox
from shadowclone_hub.workspaces.workspace import Workspace

_SECONDS = 30
_SIGNATURE = re.compile(rb"\x89PNG\r\n\x1a\n|\xff\xd8\xff|GIF8[79]a|RIFF....WEBP", re.DOTALL)
# HEIC, AVIF, TIFF and BMP.
_OTHER_SIGNATURE = re.compile(
    rb"....ftyp(hei[cxms]|hev[cx]|mif1|msf1|avi[fs])|II\*\0|MM\0\*|BM....\0\0\0\0", re.DOTALL
)
_MOST_CONVERTED_BYTES = 3_000_000  # as base64, within what models accept
_ANSWER = re.compile(rb"(png|jpeg|gif|webp) ([0-9]{1,5}) ([0-9]{1,5})\n(.+)", re.DOTALL)


def is_picture(start: bytes) -> bool:
    """Say whether a file that starts with these bytes is a PNG, JPEG, GIF or WebP image."""
    return _SIGNATURE.match(start) is not None


def needs_converting(start: bytes) -> bool:
    """Say whether a file that starts with these bytes is an image that models do not read."""
    return _OTHER_SIGNATURE.match(start) is not None


async def scaled(ws: Workspace, data: bytes, name: str) -> Picture:
    """Return a copy of an image that fits into a result. `name` is for the error message."""
    return await _copy(ws, data, name, PICTURE_SIZE // 4 * 3)  # base64 makes four bytes of three


async def converted(ws: Workspace, data: bytes) -> Picture:
    """Return a JPEG copy, for a model, of an image that `needs_converting`."""
    return await _copy(ws, data, "that was attached", _MOST_CONVERTED_BYTES, "--other-formats")


async def _copy(ws: Workspace, data: bytes, name: str, most: int, *flags: str) -> Picture:
    pillow = importlib.util.find_spec("PIL")
    if pillow is None or pillow.origin is None:
        raise Refusal(Code.FAILED, "Pillow is missing. Install shadowclone-hub again.")
    python = Path(sys.executable).resolve()
    packages = Path(pillow.origin).parents[1].resolve()
    script = Path(__file__).resolve().with_name("scale.py")
    ws.scratch.mkdir(mode=0o700, parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=ws.scratch) as empty:
        shown = (python.parents[1], Path(sys.base_prefix), packages, script.parent)
        policy = attrs.evolve(
            ws.policy,
            workspace=Path(empty).resolve(),
            shown=[folder for folder in shown if folder != Path("/")],
            readable=(),
            writable=(),
        )
        command = OwnSandbox(policy).command([python, "-ISB", script, packages, str(most), *flags])
        finished = await run(command, stdin=data, most_bytes=most + 100, seconds=_SECONDS)
    answer = _ANSWER.fullmatch(finished.stdout)
    if not (finished.ok and answer and len(answer[4]) <= most):
        cause = attrs.evolve(finished, stdout=b"").complaint
        raise Refusal(Code.FAILED, f"The image {name} cannot be read ({cause}). Ask for a new one.")
    return Picture(
        media_type=f"image/{answer[1].decode()}",
        width=int(answer[2]),
        height=int(answer[3]),
        base64=base64.b64encode(answer[4]).decode(),
    )
