"""Runs a cluster under seeded faults, and judges the guarantees. docs/guarantees.md describes it."""
