"""Subjects: runs and networks under the electrode, with raw stimuli in and responses out."""
