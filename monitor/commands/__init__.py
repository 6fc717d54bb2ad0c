"""One module per command. Each has `execute(arguments)`, which gives the exit status."""
