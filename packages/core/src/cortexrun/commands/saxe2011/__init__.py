"""Core's sections of `reproduce saxe2011`: one for each of the paper's senses, and the transfer."""
