"""All adaptation: the registry of methods and its syntax, corrections of frames, and adapters of modules."""
