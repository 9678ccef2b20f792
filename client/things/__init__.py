"""Tracked things: a class declares the metrics, and each instance is one thing's numbers."""
