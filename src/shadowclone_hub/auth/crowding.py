"""The bound on the rows that anyone on the internet can add."""

from shadowclone_hub.base.database import Database

MOST_UNAPPROVED = 1000


def make_room(db: Database, table: str) -> None:
    """Drop an unapproved row if the table is full of them.

    It is the oldest of the source that holds the most. A flood therefore pushes out its own rows,
    not the owner's.
    """
    unapproved = f"FROM {table} WHERE approved_at IS NULL"
    if db.value(f"SELECT count(*) {unapproved}") >= MOST_UNAPPROVED:
        db.run(
            f"DELETE FROM {table} WHERE rowid ="
            f" (SELECT min(rowid) {unapproved} GROUP BY source ORDER BY count(*) DESC, 1 LIMIT 1)"
        )
