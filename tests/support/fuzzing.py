"""Messages that are right but for one place: at random (`spoilt`), or in every way (`spoiled`)."""

import json

from hypothesis import strategies as st

_ODDITIES = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats()
    | st.text(st.characters(), max_size=8)
    | st.sampled_from(
        ["\ud800", "x" * 40_000, "0001-01-01T00:00:00Z", "9999-12-31T23:59:59.9999-01:00", 10**400]
    ),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=2), inner),
    max_leaves=3,
)


def spoilt(frames):
    """JSON text of one of these, with an odd value somewhere in it."""
    places = [(frame, path) for frame in frames for path in _places(frame)]

    @st.composite
    def texts(draw):
        return json.dumps(_replaced(*draw(st.sampled_from(places)), draw(_ODDITIES)))

    return texts()


def mangled(data):
    """These bytes, with noise in the place of a few of them, or of all from there on."""
    return st.builds(
        lambda at, noise, length: data[:at] + noise + data[at + (length or len(noise)) :],
        st.sampled_from(range(len(data))),
        st.binary(max_size=4) | st.sampled_from([b"\0", b"\xff" * 4, b"\r", b"\n", b'"', b"\x1b"]),
        st.sampled_from([None, None, None, 1, len(data)]),
    )


def _places(value, path=()):
    yield path
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield from _places(value[key], (*path, key))


def _replaced(value, path, oddity):
    if not path:
        return oddity
    copy = value.copy()
    copy[path[0]] = _replaced(value[path[0]], path[1:], oddity)
    return copy


def spoiled(junk, value):
    """Every way to leave out one part of `value`, or to replace it with one of `junk`."""
    yield from junk
    if isinstance(value, dict):
        for key, part in value.items():
            yield {name: each for name, each in value.items() if name != key}
            yield from (value | {key: other} for other in spoiled(junk, part))
    elif isinstance(value, list) and value:
        yield from ([other, *value[1:]] for other in spoiled(junk, value[0]))
