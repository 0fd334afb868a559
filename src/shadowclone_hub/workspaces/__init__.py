"""git: making, refreshing, saving, comparing and carrying a workspace."""

from shadowclone_hub.workspaces.branch import (
    branch_of,
    branches_of,
    checked_out,
    delete_branch,
    delete_branches,
)
from shadowclone_hub.workspaces.carrying import (
    MOST_BUNDLE_BYTES,
    bundle,
    desk_snapshot,
    haves,
    unbundle,
)
from shadowclone_hub.workspaces.checking import before_check, undo_check
from shadowclone_hub.workspaces.comparing import Standing, standing
from shadowclone_hub.workspaces.diff import changes_page, diff_page
from shadowclone_hub.workspaces.files import file_page
from shadowclone_hub.workspaces.folders import remove_folder
from shadowclone_hub.workspaces.following import (
    NotReplayed,
    branch_is_gone,
    needs_replay,
    new_name_of_branch,
    owners_moves,
)
from shadowclone_hub.workspaces.git import Git, GitError, owners_git
from shadowclone_hub.workspaces.included_secrets import read_private
from shadowclone_hub.workspaces.leftovers import unsaved
from shadowclone_hub.workspaces.making import check_out, make, refresh, remove, set_setup_apart
from shadowclone_hub.workspaces.merging import Merge, merge, take_in
from shadowclone_hub.workspaces.pages import Page, view_of_cursor
from shadowclone_hub.workspaces.provenance import (
    checkout_is_foreign,
    hold,
    is_from_a_fork,
    owners_commit,
    pull_heads,
    release,
)
from shadowclone_hub.workspaces.saving import Saved, follow_branch, save
from shadowclone_hub.workspaces.scanning import Finding, Found, scan, texts_held
from shadowclone_hub.workspaces.source import (
    Source,
    fetch_pull,
    find_repository,
    inspect_repository,
)
from shadowclone_hub.workspaces.squashing import replace_tip, squashed
from shadowclone_hub.workspaces.store import remove_unused_stores
from shadowclone_hub.workspaces.trusted import trusted_copy
from shadowclone_hub.workspaces.workspace import Ledger, Made, Workspace, WorkspaceGone

__all__ = [
    "MOST_BUNDLE_BYTES",
    "Finding",
    "Found",
    "Git",
    "GitError",
    "Ledger",
    "Made",
    "Merge",
    "NotReplayed",
    "Page",
    "Saved",
    "Source",
    "Standing",
    "Workspace",
    "WorkspaceGone",
    "before_check",
    "branch_is_gone",
    "branch_of",
    "branches_of",
    "bundle",
    "changes_page",
    "check_out",
    "checked_out",
    "checkout_is_foreign",
    "delete_branch",
    "delete_branches",
    "desk_snapshot",
    "diff_page",
    "fetch_pull",
    "file_page",
    "find_repository",
    "follow_branch",
    "haves",
    "hold",
    "inspect_repository",
    "is_from_a_fork",
    "make",
    "merge",
    "needs_replay",
    "new_name_of_branch",
    "owners_commit",
    "owners_git",
    "owners_moves",
    "pull_heads",
    "read_private",
    "refresh",
    "release",
    "remove",
    "remove_folder",
    "remove_unused_stores",
    "replace_tip",
    "save",
    "scan",
    "set_setup_apart",
    "squashed",
    "standing",
    "take_in",
    "texts_held",
    "trusted_copy",
    "unbundle",
    "undo_check",
    "unsaved",
    "view_of_cursor",
]
