"""Indexed formulas: their language, their gradients, and their loops."""
