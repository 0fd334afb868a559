"""How large a pool may be."""

from tests.support.in_process import run_here


def test_a_pool_has_from_1_to_1000_members(owner):
    owner.set_up("expose", "--url", "https://hub.example.com")
    for size in (0, 1001):
        refused = run_here(owner, "pair", "--pool", "pods", "--max", size, exits=2)
        assert "--max" in refused.stderr
    assert "pods-999" in run_here(owner, "pair", "--pool", "pods", "--max", 1000).stdout
