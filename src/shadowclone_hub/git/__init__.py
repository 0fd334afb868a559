"""git itself, apart from any one workspace.

`command` runs git so that it calls no hook and waits at no prompt. `repository` looks at the
owner's repository as a source of clones. What clones may read of it is copied, never linked, into
one `store` that they share: `copying` decides what goes there, `objects` moves git's objects and
`lfs` the content of LFS files. `trust` tells the owner's commits from those of a clone or a pull
request, and `trusted_files` copies project settings from the owner's commits alone.
"""
