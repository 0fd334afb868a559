"""A clone's warnings, read by their codes."""


def codes(clone):
    return [warning["code"] for warning in clone["warnings"]]


def warning_text(clone, code):
    """What its warnings with this code say, which is nothing if it has none."""
    return " ".join(each["text"] for each in clone["warnings"] if each["code"] == code)
