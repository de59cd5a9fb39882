"""One module for each suite. Frameworks are imported inside functions, so no worker holds two."""
