"""A clone's workspace: its own checkout, from which work comes back as a branch of the owner's.

An agent controls its workspace, so git runs there confined as the clone is, and the owner's git
never looks inside. `workspace` describes one as plain values. `making` creates and refreshes it,
with a `.git` that `mirror` keeps like the owner's and the ignored files that `included` copies.
Only `migration` knows the workspaces of earlier releases.

`saving` commits what `snapshot` finds uncommitted, less what `private_files` holds back, and moves
the clone's `branch`. `leftovers` names what no branch can carry, and `lacks` remembers that with
the `hidden_work`. `merging` and `replaying` follow what the owner did meanwhile. `checkpoints`
keeps the setup's and the check's writes apart from the agent's work.

`comparing` and `views` read the work, `scanning` searches it for secrets, and `bundles` carries it
to another node. `joining`, `squashing` and `undoing` make the commits of a publish or an undo.
`glancing` and `as_saved` tell from files' times that there is no news, which spares a sandbox.

`finding` reads a project's commands from its files, and `set_up_with` notes what the setup saw.
`kept_setups` keeps what it left, which `relocating` fits to another clone, and `giving_up` takes
that from an idle workspace and brings it back. `examining` looks at a workspace before it is
removed: `keeping` copies the reports that outlive it, and `ignored_work` moves the rest aside.
"""

from shadowclone_hub.workspaces.branch import (
    branch_of,
    branches_of,
    checked_out,
    delete_branch,
    delete_branches,
)
from shadowclone_hub.workspaces.bundles import (
    MOST_BUNDLE_BYTES,
    bundle,
    checkout_snapshot,
    haves,
    unbundle,
)
from shadowclone_hub.workspaces.checkpoints.restoring import restore_checkpoint, take_checkpoint
from shadowclone_hub.workspaces.comparing import Standing, standing
from shadowclone_hub.workspaces.examining import Examined, examine, set_folder_aside
from shadowclone_hub.workspaces.included_secrets import read_included_secrets
from shadowclone_hub.workspaces.keeping import keep_reports
from shadowclone_hub.workspaces.leftovers import unsaved
from shadowclone_hub.workspaces.making import (
    check_out,
    follow_home,
    make,
    refresh,
    remove,
    set_setup_apart,
)
from shadowclone_hub.workspaces.merging import Merge, merge, take_in
from shadowclone_hub.workspaces.mirror import has_moved
from shadowclone_hub.workspaces.replaying import (
    NotReplayed,
    branch_is_gone,
    needs_replay,
    new_name_of_branch,
    owners_moves,
)
from shadowclone_hub.workspaces.saving import Saved, follow_branch, save
from shadowclone_hub.workspaces.scanning import Found, Leak, scan, texts_held
from shadowclone_hub.workspaces.squashing import replace_tip, squashed
from shadowclone_hub.workspaces.views.diff import changes_page, diff_page
from shadowclone_hub.workspaces.views.files import file_page
from shadowclone_hub.workspaces.views.pages import Page, view_of_cursor
from shadowclone_hub.workspaces.views.pictures import converted, needs_converting, scaled
from shadowclone_hub.workspaces.workspace import Layout, Ledger, Workspace, WorkspaceGone

__all__ = [
    "MOST_BUNDLE_BYTES",
    "Examined",
    "Found",
    "Layout",
    "Leak",
    "Ledger",
    "Merge",
    "NotReplayed",
    "Page",
    "Saved",
    "Standing",
    "Workspace",
    "WorkspaceGone",
    "branch_is_gone",
    "branch_of",
    "branches_of",
    "bundle",
    "changes_page",
    "check_out",
    "checked_out",
    "checkout_snapshot",
    "converted",
    "delete_branch",
    "delete_branches",
    "diff_page",
    "examine",
    "file_page",
    "follow_branch",
    "follow_home",
    "has_moved",
    "haves",
    "keep_reports",
    "make",
    "merge",
    "needs_converting",
    "needs_replay",
    "new_name_of_branch",
    "owners_moves",
    "read_included_secrets",
    "refresh",
    "remove",
    "replace_tip",
    "restore_checkpoint",
    "save",
    "scaled",
    "scan",
    "set_folder_aside",
    "set_setup_apart",
    "squashed",
    "standing",
    "take_checkpoint",
    "take_in",
    "texts_held",
    "unbundle",
    "unsaved",
    "view_of_cursor",
]
