"""The paper's network and its supervised training."""
