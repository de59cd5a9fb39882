"""From the text of a formula to its derivatives and its loops."""
