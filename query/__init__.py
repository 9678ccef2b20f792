"""Slicing, calendar buckets, rollups and retention."""
