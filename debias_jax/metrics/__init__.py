"""The benchmarks' official scores, in percent. Nothing here imports JAX."""
