"""What is stored about this machine's clones, and the rules by which they move.

A clone is one row of `clones.db`, in typed parts (`records`), with a row for each of its turns.
`rows` finds them, and `store` edits them. What steers one changes only by the pure table `states`,
which also says which job its runner is started for (`jobs`). `scheduler` is the one place that
starts runners, through `launcher`. `context` turns a record into the plain values that the rooms
below take. The runner and the node's operations, both above this room, speak to each other only
through the store. What both of them do to a clone, such as `saving`, is here too.
"""
