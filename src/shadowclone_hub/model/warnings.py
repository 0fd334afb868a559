"""What the owner should know about a clone, as values. The manual lists each code."""

from enum import StrEnum


class Warn(StrEnum):
    """A warning's code. Programs rely on these words, so none is ever renamed."""

    AGENT_EXIT = "agent_exit"
    BASE_DIFFERS = "base_differs"
    BASE_FAILS = "base_fails"
    BASE_NOT_FETCHED = "base_not_fetched"
    BASE_NOT_MERGED = "base_not_merged"
    BRANCH_MOVED = "branch_moved"
    CHECK_CHANGED = "check_changed"
    CONFLICTS = "conflicts"
    DISCARDED = "discarded"
    DROPPED = "dropped"
    FALLBACK = "fallback"
    FOLLOWING_ENDED = "following_ended"
    FOLLOWING_HELD_UP = "following_held_up"
    HOST_REFUSED = "host_refused"
    INSTALLED = "installed"
    LEFT_OUT = "left_out"
    NO_CHANGE = "no_change"
    NOT_KEPT = "not_kept"
    NOT_ON_BRANCH = "not_on_branch"
    OTHER = "other"
    READ_ONLY = "read_only"
    RECAP = "recap"
    SET_ASIDE = "set_aside"
    SETUP_FILES = "setup_files"
    UNSAVED = "unsaved"
    WORKSPACE = "workspace"
