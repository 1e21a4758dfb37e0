"""The `fastml` command. `main` has the options; each command is a module with `run(options)`."""
