"""git: making, refreshing, saving, comparing and carrying a workspace."""

from shadowclone_hub.workspaces.branch import branch_of, delete_branch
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
from shadowclone_hub.workspaces.git import Git, GitError, owners_git
from shadowclone_hub.workspaces.leftovers import unsaved
from shadowclone_hub.workspaces.making import check_out, make, refresh, remove, set_setup_apart
from shadowclone_hub.workspaces.merging import Merge, merge, take_in
from shadowclone_hub.workspaces.pages import Page, view_of_cursor
from shadowclone_hub.workspaces.provenance import (
    checkout_is_foreign,
    hold,
    is_from_a_fork,
    owners_commit,
    release,
)
from shadowclone_hub.workspaces.saving import Saved, save
from shadowclone_hub.workspaces.source import (
    Source,
    fetch_pull,
    find_repository,
    inspect_repository,
)
from shadowclone_hub.workspaces.store import remove_unused_stores
from shadowclone_hub.workspaces.trusted import trusted_copy
from shadowclone_hub.workspaces.workspace import Ledger, Made, Workspace, WorkspaceGone

__all__ = [
    "MOST_BUNDLE_BYTES",
    "Git",
    "GitError",
    "Ledger",
    "Made",
    "Merge",
    "Page",
    "Saved",
    "Source",
    "Standing",
    "Workspace",
    "WorkspaceGone",
    "before_check",
    "branch_of",
    "bundle",
    "changes_page",
    "check_out",
    "checkout_is_foreign",
    "delete_branch",
    "desk_snapshot",
    "diff_page",
    "fetch_pull",
    "file_page",
    "find_repository",
    "haves",
    "hold",
    "inspect_repository",
    "is_from_a_fork",
    "make",
    "merge",
    "owners_commit",
    "owners_git",
    "refresh",
    "release",
    "remove",
    "remove_folder",
    "remove_unused_stores",
    "save",
    "set_setup_apart",
    "standing",
    "take_in",
    "trusted_copy",
    "unbundle",
    "undo_check",
    "unsaved",
    "view_of_cursor",
]
