"""`cortex-run vision-cnnex`: how well networks with and without laterals bear noise."""
