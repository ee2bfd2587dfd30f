"""Runs real JRaft nodes and gateways for the interop tests."""
