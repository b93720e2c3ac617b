"""Fast CPU kernels for small convolutions."""
