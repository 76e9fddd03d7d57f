"""Finds the highest rate of requests that a session answers within a limit."""
