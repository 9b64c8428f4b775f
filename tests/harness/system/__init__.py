"""Processes, cgroups, users and ports on the machine that runs the tests."""
