"""Run one with `python -m benchmarks.NAME`. docs/contributing/performance.md has the figures."""
