"""What a method's name and options stand for: a preprocessor, an adapter, or both."""
