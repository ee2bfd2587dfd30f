"""Checks deploy/ without a container engine: a real API server, and pods made of processes."""
