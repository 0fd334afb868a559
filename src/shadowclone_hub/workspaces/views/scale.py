"""A program that scales an image: `scale.py PACKAGES MOST_BYTES [--other-formats]`.

It reads the image, and writes `FORMAT WIDTH HEIGHT`, a line end and a copy that fits. The copy is
always encoded afresh, so it holds only pixels.
"""

import io
import sys
import warnings

_FORMATS = ("PNG", "JPEG", "GIF", "WEBP")
_OTHER_FORMATS = ("HEIF", "AVIF", "TIFF", "BMP")  # only for the owner's own files
_MOST_PIXELS = 64_000_000
_LONGEST_SIDE = 1568  # models scale a larger image down anyway
# A screenshot of a whole page keeps enough of its width to be read, within what models accept.
_LONG = 2.5  # times its shorter side
_LONG_LIMITS = (784, 7840)  # of its shorter side, and of its longer one


def scale(data: bytes, most_bytes: int, *, other_formats: bool = False) -> bytes:
    """Shrink an image until it fits, in its own format or else a lossy one, and return that."""
    from PIL import Image, ImageOps

    if other_formats:
        import pillow_heif  # type: ignore[import-not-found, import-untyped, unused-ignore]

        pillow_heif.register_heif_opener(thumbnails=False, depth_images=False, aux_images=False)
    Image.MAX_IMAGE_PIXELS = _MOST_PIXELS
    warnings.simplefilter("error", Image.DecompressionBombWarning)
    source = Image.open(io.BytesIO(data), formats=_OTHER_FORMATS if other_formats else _FORMATS)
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
        given = sys.stdin.buffer.read()
        other_formats = "--other-formats" in sys.argv[3:]
        sys.stdout.buffer.write(scale(given, int(sys.argv[2]), other_formats=other_formats))
    except Exception as error:  # Pillow raises many kinds, and the caller wants one line
        sys.exit(f"{type(error).__name__}: {error}")
