"""The classes that a plugin subclasses."""
