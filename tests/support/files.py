"""Lays out the files that a test needs."""

import json


def write(folder, files):
    """A dict becomes JSON, a file that starts with #! can run, and `-> TARGET` is a link."""
    for name, content in files.items():
        path, text = folder / name, content if isinstance(content, str) else json.dumps(content)
        path.parent.mkdir(parents=True, exist_ok=True)
        if text.startswith("-> "):
            path.symlink_to(text[3:])
        else:
            path.write_text(text)
            path.chmod(0o755 if text.startswith("#!") else 0o644)
