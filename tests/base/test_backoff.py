"""The pauses between tries."""

from shadowclone_hub.base.backoff import Backoff


def test_pauses_double_up_to_the_longest_and_begin_again_after_a_reset():
    backoff = Backoff(5, 30)
    assert [backoff.next_pause() for _ in range(5)] == [5, 10, 20, 30, 30]
    backoff.reset()
    assert backoff.next_pause() == 5
