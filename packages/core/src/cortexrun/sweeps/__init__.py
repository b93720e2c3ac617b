"""Sweeps: a grid of experiments that shares its work, survives a kill and can be spread out."""
