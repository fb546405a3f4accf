"""One module a value of --script."""
