"""Text, addresses, times and JSON from elsewhere."""

import unicodedata

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from shadowclone_hub.base.clock import format_time, parse_time
from shadowclone_hub.base.data import Malformed, parse_json, parsing, structure_json
from shadowclone_hub.base.errors import OwnerError
from shadowclone_hub.base.secret import Secret
from shadowclone_hub.base.text import (
    choices,
    decode,
    decode_utf8_or_16,
    harmless,
    one_line,
    read_text_file,
    trimmed,
)
from shadowclone_hub.base.urls import origin_of, parse_hub_url
from tests.support.texts import any_text


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("\x1b[2Jgone", r"\x1b[2Jgone"),
        ("safe\rrm -rf", r"safe\rrm -rf"),
        ("\u202egpj.exe", r"\u202egpj.exe"),
        ("hidden\U000e0041", r"hidden\U000e0041"),
        ("\ud83d", r"\ud83d"),
        ("tab\tand\nline, שלום 日本 👩\u200d💻", "tab\tand\nline, שלום 日本 👩\u200d💻"),
    ],
)
def test_what_could_act_on_a_display_is_spelled_out(text, shown):
    assert harmless(text) == shown


@given(any_text)
def test_harmless_text_has_no_control_and_stays_as_it_is(text):
    shown = harmless(text)
    assert not {unicodedata.category(each) for each in set(shown) - set("\t\n")} & {"Cc", "Cs"}
    assert harmless(shown) == shown


@given(any_text, st.integers(1, 50))
def test_one_line_is_one_line_within_its_limit(text, limit):
    line = one_line(text, limit)
    assert len(line.splitlines()) <= 1
    assert len(line) <= limit


def test_what_pasting_adds_is_trimmed():
    assert trimmed("\ufeff \u200b\xa0a b\u3000\ufeff\r\n") == "a b"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_a_byte_order_mark_is_no_part_of_a_text(encoding, tmp_path):
    data = "é\r\n".encode(encoding)
    (tmp_path / "file").write_bytes(data)
    assert decode(data) == "é\r\n"
    assert decode_utf8_or_16(data) == "é\r\n"
    assert read_text_file(tmp_path / "file") == "é\n"


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_utf_16_is_known_by_its_byte_order_mark(encoding):
    assert decode_utf8_or_16("\ufeffé".encode(encoding)) == "é"


def test_choices_are_sorted_and_counted_past_twenty():
    assert choices([]) == "none"
    assert choices("abcdefghijklmnopqrstuv"[::-1]).endswith("r, s, t and 2 more")


@pytest.mark.parametrize(
    ("typed", "origin"),
    [
        ("hub.example.com", "https://hub.example.com"),
        ("\ufeff HTTPS://Hub.Example.com.:443/MCP/\r\n", "https://hub.example.com"),
        ("https://bücher.example:8443/", "https://xn--bcher-kva.example:8443"),
        ("http://127.0.0.1:4517/mcp", "http://127.0.0.1:4517"),
        ("http://[::1]:80", "http://[::1]"),
    ],
)
def test_a_hub_url_has_one_spelling(typed, origin):
    assert parse_hub_url(typed) == origin


@pytest.mark.parametrize(
    "typed",
    [
        "",
        "http://hub.example.com",
        "http://127.0.0.1.example.com",
        "ftp://hub.example.com",
        "https://hub.example.com/hub",
        "https://hub.example.com?x",
        "https://hub.example.com:99999",
        'https://hub".example.com',
        "https://ann:hush@hub.example.com",
    ],
)
def test_anything_else_is_no_hub_url(typed):
    with pytest.raises(OwnerError, match="https") as refusal:
        parse_hub_url(typed)
    assert "hush" not in str(refusal.value)


@given(st.lists(st.sampled_from([*"ab.:/@[]#?%\\ ü\n", "::1", "443", "[v1.a]"])).map("".join))
@example("a..")
def test_an_origin_is_its_own_origin(rest):
    origin = origin_of(f"https://{rest}")
    assert origin is None or origin_of(origin) == origin


def test_times_are_written_in_utc_and_need_a_zone():
    assert format_time(parse_time("2030-01-01T01:00:00+02:00")) == "2029-12-31T23:00:00.000Z"
    with pytest.raises(ValueError, match="zone"):
        parse_time("2030-01-01T01:00:00")


@pytest.mark.parametrize(("opening", "closing"), [("[", "]"), ('{"a":', "}")])
def test_json_may_nest_32_deep(opening, closing):
    assert parse_json(opening * 32 + '"[[["' + closing * 32)
    with pytest.raises(Malformed, match="32 deep"):
        parse_json(opening * 33 + "1" + closing * 33)


@pytest.mark.parametrize(
    "document", [b"", b"\xff", b"null", b"[]", b'{"a": null}', b'{"a": "b"}', b'{"a": 1e999}']
)
def test_data_of_any_wrong_shape_raises_one_error(document):
    with pytest.raises(Malformed):
        structure_json(document, dict[str, int])


def test_parsing_by_hand_raises_the_same_error_and_lets_others_through():
    with pytest.raises(Malformed), parsing():
        parse_json("{}")["missing"]
    with pytest.raises(OwnerError), parsing():
        parse_hub_url("")


def test_a_secret_prints_as_nothing():
    secret = Secret.mint()
    assert secret.reveal() not in f"{secret} {secret!r} {[secret]} {ValueError(secret)}"


@pytest.mark.parametrize("kind", [list[str], tuple[str, ...], tuple[str, str], frozenset[str]])
@pytest.mark.parametrize("document", ['"ab"', '""', '{"a": 1, "b": 2}'])
def test_neither_a_string_nor_an_object_passes_for_a_list(document, kind):
    assert sorted(structure_json('["a", "b"]', kind)) == ["a", "b"]
    with pytest.raises(Malformed):
        structure_json(document, kind)


def test_a_string_passes_for_no_truth_value():
    with pytest.raises(Malformed):
        structure_json('"false"', bool)
