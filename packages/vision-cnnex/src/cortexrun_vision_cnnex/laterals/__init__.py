"""Lateral connections for any torch network: their rules, their module and their fine-tuning."""
