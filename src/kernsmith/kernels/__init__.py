"""Kernel families: pure functions from a problem, a config and device limits to steps."""
