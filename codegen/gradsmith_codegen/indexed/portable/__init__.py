"""Indexed formulas as operations on whole arrays, which is what their portable form prints."""
