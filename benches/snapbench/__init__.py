"""Benchmarks of snapgate. `suites` holds what is measured; the other modules are the rig."""
