"""The `gradsmith` command, and the hook that builds wheels."""
