import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from shadowclone_hub.base.secret import Secret
from shadowclone_hub.model.masking import MASK, Masker
from tests.support.caps import capped
from tests.support.texts import any_text

# Put together here, so that no scanner takes this file for a leak.
BODY = "Ab3dE6gH9jK2mN5pQ8sT1vW4yZ7cD0fG3iJ6"
KEYS = [
    *(prefix + BODY for prefix in ("sk-ant-api03-", "sk-proj-", "sk_live_", "ghp_", "github_pat_")),
    *(prefix + BODY for prefix in ("glpat-", "xoxb-", "npm_", "hf_", "tskey-auth-", "ya29.")),
    "AKIA" + BODY[:16].upper(),
    "AIza" + BODY[:35],
    f"eyJ{BODY}.eyJ{BODY}.{BODY}",
    Secret.mint().reveal(),
]
mask = Masker({})


@pytest.mark.parametrize("before", ["", "KEY=", '"', "line\\n", "\x1b[1;31m", r"\x1b[m", "日本"])
def test_well_known_keys_are_masked_wherever_they_begin(before):
    assert [mask(f"{before}{key} after") for key in KEYS] == [f"{before}{MASK} after"] * len(KEYS)


@pytest.mark.parametrize(
    "text",
    [
        "git checkout task-force-for-the-long-named-branch",
        "commit 9fceb02d0ae598e95dc970b74767f19372d61af8",
        "https://example.com:8443/@ann",
        "ssh://git@example.com/ann/app",
    ],
)
def test_ordinary_text_is_left_alone(text):
    assert mask(text) == text


def test_a_password_in_a_url_is_masked():
    assert mask("postgres://ann:s3cret@db/app") == f"postgres://ann:{MASK}@db/app"


@pytest.mark.parametrize("between", ["\n", "\r\n", "\n+", "\\n"])
def test_a_private_key_is_masked_to_its_end_and_no_further(between):
    begin, end = (f"-----{word} RSA PRIVATE KEY-----" for word in ("BEGIN", "END"))
    after = "/home/ann/projects/application"
    masked = mask(between.join([begin, BODY * 2, BODY, end, after]))

    assert BODY[:8] not in masked
    assert masked.endswith(between.join([end, after]))


def test_the_values_of_secret_variables_are_masked_and_no_others():
    environment = {"db_password": "hunter2!", "USE_KEYRING": "1", "EDITOR": "emacsclient"}
    assert Masker(environment)("hunter2! 1 emacsclient") == f"{MASK} 1 emacsclient"


def test_a_value_is_masked_in_json_and_across_the_lines_of_a_diff():
    value = 'first "line"\nsecond\\line'
    masker = Masker({"SOME_SECRET": value})
    assert masker(json.dumps(value)) == f'"{MASK}\\n{MASK}"'
    assert masker("+" + value.replace("\n", "\n+")) == f"+{MASK}\n+{MASK}"


@given(any_text, st.sampled_from(KEYS), any_text, any_text)
def test_no_text_around_a_secret_uncovers_it(before, key, between, after):
    masked = Masker({"API_TOKEN": "open sesame"})(f"{before} {key}{between}open sesame{after}")
    assert key[-12:] not in masked
    assert "sesame" not in masked


@pytest.mark.parametrize(
    "piece", ["eyJ", "1meyJ", "sk-", "://a:", "a", "-----BEGIN PRIVATE KEY-----.", "sch_"]
)
def test_a_huge_line_of_near_misses_is_masked_in_linear_time(piece):
    with capped(megabytes=32, cpu_seconds=10):
        masked = mask(piece * (500_000 // len(piece)) + f" {KEYS[0]}")
    assert masked.endswith(f" {MASK}")
