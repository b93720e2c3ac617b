"""A result as people read it: in the terminal, as figures and as a page."""
