"""Runs a cluster under seeded faults, and judges the guarantees. See docs/internals/testing.md."""
