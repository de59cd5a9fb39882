"""Derivatives of whole functions, and checks of them."""
