"""Claude Code's sandbox covers these names with empty files, which are nobody's work."""

from pathlib import Path

_NAMES = (
    *(".bash_profile", ".bashrc", ".profile", ".zprofile", ".zshrc", ".ripgreprc"),
    *(".gitconfig", ".gitmodules", ".idea", ".vscode", ".mcp.json", ".claude"),
)

# They break the agent's own `git add -A`, so its git ignores them. The file exists only in that
# agent's sandbox: a real file of such a name is still saved.
IGNORE_FILE = Path("/run/shadowclone/ignore")
IGNORE_RULES = "".join(f"/{name}\n" for name in _NAMES)


def is_placeholder(path: str, size: int) -> bool:
    return size == 0 and path.partition("/")[0] in _NAMES
