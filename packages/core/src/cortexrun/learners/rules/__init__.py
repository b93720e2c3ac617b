"""The learning rules, a file for each."""
