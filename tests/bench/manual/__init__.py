"""The generated parts of docs/performance.md, which tests/bench/report fills in."""
