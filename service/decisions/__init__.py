"""Runs that choose their own jobs and end in a decision: one driver, and a package for each."""
