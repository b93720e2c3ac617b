"""Run folders: their format, and how they come to appear whole or not at all."""
