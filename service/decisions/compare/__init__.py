"""Says whether a candidate is slower than its baseline, or wrong."""
