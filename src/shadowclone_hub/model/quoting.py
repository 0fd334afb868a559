"""Words from elsewhere, marked as data for a model that reads them."""

import hashlib
import re

DATA_TAG = "data-[0-9a-f]{16}"  # a pattern for each tag that `fence` makes


def quote_data(words: str) -> str:
    """Enclose untrusted words. The tag comes from their hash, and they are checked to lack it."""
    tag = words
    while tag in words:
        tag = "data-" + hashlib.sha256(tag.encode()).hexdigest()[:16]
    return f"<{tag}>\n{words}\n</{tag}>"


def without_data_tags(text: str) -> str:
    """For a person, who needs no tags."""
    return re.sub(rf"\s*</?{DATA_TAG}>\s*", " ", text).strip()
