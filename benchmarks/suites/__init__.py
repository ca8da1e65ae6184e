"""One module for each suite, with a `run(bench)`."""
