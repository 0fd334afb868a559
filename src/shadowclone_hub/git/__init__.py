"""git itself, apart from any one workspace.

`command` runs git so that it calls no hook and waits at no prompt. `repository` looks at the
owner's repository as a source of clones, and `own_copy` keeps one that was added by its URL.
`bases` chooses where a clone starts, after `fetching`. `trial_merge` merges with no checkout, and
`advancing` moves a base forward.

What clones may read of a repository is copied, never linked, into one `store` that they share:
`copying` decides what goes there, `objects` moves git's objects and `lfs` the content of LFS files.
`purges` gives new clones a store without what the owner has taken out. `trust` tells the owner's
commits from those of a clone or a pull request, and `trusted_files` copies project settings from
the owner's commits alone.
"""
