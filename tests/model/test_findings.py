"""The findings in a review's last message."""

import json

from hypothesis import given, settings
from hypothesis import strategies as st

from shadowclone_hub.base.data import Malformed, converter, structure_json
from shadowclone_hub.base.text import harmless, well_formed
from shadowclone_hub.model.findings import Finding, findings_in, without_json_block
from tests.support.fuzzing import spoilt
from tests.support.texts import any_text

FINDING = {"path": "a.py", "line": 3, "severity": "high", "text": "Wrong."}


def message(block, end="\n"):
    return end.join(("Before.", "```json", block, "```", "After."))


@settings(max_examples=150)
@given(spoilt([[FINDING], {"findings": [FINDING]}]))
def test_spoilt_findings_are_malformed_or_can_be_stored_and_shown(block):
    try:
        findings = findings_in(message(block), "/work", str)
    except Malformed:
        return
    for finding in findings:
        assert structure_json(json.dumps(converter.unstructure(finding)), Finding) == finding
        assert len(str(finding).encode()) < 3000


@settings(max_examples=50)
@given(any_text | st.sampled_from(["\n```\n", "\n```json\n[]\n"]), st.sampled_from(["\n", "\r\n"]))
def test_no_text_of_a_finding_ends_its_block(text, end):
    whole = message(json.dumps([FINDING | {"text": f"a{text}z"}], ensure_ascii=False), end)
    [finding] = findings_in(whole, "/work", str)
    assert harmless(finding.text) == harmless(well_formed(f"a{text}z"))
    assert without_json_block(whole).split() == ["Before.", "After."]
