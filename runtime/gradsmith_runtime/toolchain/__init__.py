"""Compiles C into extension modules, caches them, and loads them."""
