"""One file an encoder, found through the registry."""
