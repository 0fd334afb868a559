"""Draws an address in the terminal, for a phone's camera."""

import io
import sys

import click


def print_qr_code(url: str) -> None:
    """Print a QR code, if the output's encoding has the blocks that it is drawn with."""
    if not (sys.stdout.encoding or "utf-8").lower().startswith("utf"):
        return
    import segno  # slow to import

    drawing = io.StringIO()
    segno.make_qr(url).terminal(drawing, compact=True, border=2)
    for line in drawing.getvalue().splitlines():
        # The blocks are the code's light parts, whatever the terminal's own colours are.
        click.echo("  " + click.style(line, fg=231, bg=16))
