"""Benchmarks, the load test, the soak test and the fuzzer. None of them runs in CI."""
