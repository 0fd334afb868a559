"""Where an agent puts the reports and pictures that are for the owner, and not for the branch."""

REPORTS_FOLDER = ".shadowclone-reports"  # at the top of a workspace
MOST_KEPT_BYTES = 20 * 1024 * 1024  # of one clone
