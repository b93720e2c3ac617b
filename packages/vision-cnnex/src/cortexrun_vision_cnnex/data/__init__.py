"""Labelled image sets and their readers."""
