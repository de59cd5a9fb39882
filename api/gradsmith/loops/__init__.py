"""Differentiable loops, and the containers that go with them."""
