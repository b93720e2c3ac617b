"""Core's own commands, a file for each."""
