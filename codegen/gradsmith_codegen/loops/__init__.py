"""The loops that compute a program, in no target's language."""
