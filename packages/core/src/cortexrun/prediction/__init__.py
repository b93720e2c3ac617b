"""Predicting recorded neurons from a model's responses to the same stimuli."""
