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
# A screenshot of a whole page keeps enough of its width to be read, within what models accept.
_LONG = 2.5  # times its shorter side
_LONG_LIMITS = (784, 7840)  # of its shorter side, and of its longer one


def scale(data: bytes, most_bytes: int) -> bytes:
    """Shrink an image until it fits, in its own format or else a lossy one, and return that."""
    from PIL import Image, ImageOps

    Image.MAX_IMAGE_PIXELS = _MOST_PIXELS
    warnings.simplefilter("error", Image.DecompressionBombWarning)
    source = Image.open(io.BytesIO(data), formats=_FORMATS)
    kind = source.format if source.format in _FORMATS else "JPEG"  # a camera's MPO is one
    image = ImageOps.exif_transpose(source).convert("RGBA")
    image.info.clear()
    short, long = sorted(image.size)
    is_long = long > _LONG * short
    side = min(_LONG_LIMITS[0] * long // short, _LONG_LIMITS[1]) if is_long else _LONGEST_SIDE
    # WebP holds text in far fewer bytes, and every pixel of a long picture's width counts.
    lossy = "WEBP" if is_long else "JPEG"
    while True:
        image.thumbnail((side, side))
        flat = Image.new("RGB", image.size, "white")
        flat.paste(image, mask=image)
        for format in dict.fromkeys((kind, lossy)):
            copy = io.BytesIO()
            (flat if format == "JPEG" else image).save(copy, format, quality=50 if is_long else 75)
            if copy.tell() <= most_bytes:
                return f"{format.lower()} {image.width} {image.height}\n".encode() + copy.getvalue()
        side = max(image.size) * 4 // 5


if __name__ == "__main__":
    sys.path.append(sys.argv[1])
    try:
        sys.stdout.buffer.write(scale(sys.stdin.buffer.read(), int(sys.argv[2])))
    except Exception as error:  # Pillow raises many kinds, and the caller wants one line
        sys.exit(f"{type(error).__name__}: {error}")
