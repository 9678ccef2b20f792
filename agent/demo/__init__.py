"""The made-up data of `spystats demo`."""
