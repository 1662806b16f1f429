"""The benchmarks that tests/bench/run offers. Each module lists its own in `cases()`."""
