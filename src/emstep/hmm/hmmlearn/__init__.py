"""The classes with hmmlearn's interface."""
