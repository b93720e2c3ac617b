"""What the senses share in probing a network: an electrode, maps of fields, size tuning."""
