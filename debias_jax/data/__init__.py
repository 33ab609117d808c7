"""Readers, downloads and generated sets. Plain typed examples come out, and no JAX goes in."""
