"""Commands: arguments in, one library call, output out."""
