"""Hypothesis strategies for text and JSON that nobody has cleaned."""

from hypothesis import strategies as st

AWKWARD = '\0\x1b\r\n\t "\\\x85\u2028\u202e\ufeff\ud83d\U000e0041İ日😀'
any_text = st.text(st.sampled_from(AWKWARD) | st.characters(), max_size=30)
any_json = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | any_text,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(any_text, inner, max_size=3),
    max_leaves=4,
)
