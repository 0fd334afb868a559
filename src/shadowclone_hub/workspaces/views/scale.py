"""A program that scales an image: `scale.py PACKAGES MOST_BYTES`.

It reads the image, and writes `FORMAT WIDTH HEIGHT`, a line end and a copy that fits. The copy is
always encoded afresh, so it holds only pixels.
"""

import io
import sys
import warnings

_FORMATS = ("PNG", "JPEG", "GIF", "WEBP")
_MOST_PIXELS = 64_000_000
_LONGEST_SIDE = 1568  # models scale a larger image down anyway


def scale(data: bytes, most_bytes: int) -> bytes:
    """Shrink an image until it fits, in its own format or else as JPEG, and return the output."""
    from PIL import Image, ImageOps

    Image.MAX_IMAGE_PIXELS = _MOST_PIXELS
    warnings.simplefilter("error", Image.DecompressionBombWarning)
    source = Image.open(io.BytesIO(data), formats=_FORMATS)
    kind = source.format if source.format in _FORMATS else "JPEG"  # a camera's MPO is one
    image = ImageOps.exif_transpose(source).convert("RGBA")
    image.info.clear()
    side = _LONGEST_SIDE
    while True:
        image.thumbnail((side, side))
        flat = Image.new("RGB", image.size, "white")
        flat.paste(image, mask=image)
        for format in dict.fromkeys((kind, "JPEG")):
            copy = io.BytesIO()
            (flat if format == "JPEG" else image).save(copy, format)
            if copy.tell() <= most_bytes:
                return f"{format.lower()} {image.width} {image.height}\n".encode() + copy.getvalue()
        side = max(image.size) * 4 // 5


if __name__ == "__main__":
    sys.path.append(sys.argv[1])
    try:
        sys.stdout.buffer.write(scale(sys.stdin.buffer.read(), int(sys.argv[2])))
    except Exception as error:  # Pillow raises many kinds, and the caller wants one line
        sys.exit(f"{type(error).__name__}: {error}")
