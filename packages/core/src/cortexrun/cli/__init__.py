"""The `cortex-run` command line: its arguments, its help and completion in the shell."""
