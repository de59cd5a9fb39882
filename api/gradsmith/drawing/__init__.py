"""Pictures of the backward graph."""

from .picture import GraphPicture, draw_graph

__all__ = ["GraphPicture", "draw_graph"]
