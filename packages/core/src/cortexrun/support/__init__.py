"""Plumbing that knows nothing of cortex."""
