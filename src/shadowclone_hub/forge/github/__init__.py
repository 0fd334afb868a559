"""All that only GitHub has, through the owner's `gh`.

`api` makes the requests, to the `hosts` that are known to be GitHubs, about the repository that
`places` finds. `topics` reads the issue or pull request that a clone starts from, `drafts` opens
and updates a clone's own, and `news` reads what became of it. `ci` alone says how a commit's CI
stands, for `news`, for the owner and for `merging`. Anyone can write on GitHub, so its words pass
through `quoting` before an agent sees them.
"""
