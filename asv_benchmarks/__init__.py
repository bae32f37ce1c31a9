"""asv's benchmarks, and `python -m asv_benchmarks.compare`. docs/performance.md gives the method."""
