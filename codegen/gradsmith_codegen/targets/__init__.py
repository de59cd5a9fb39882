"""What each machine computes for a primitive, how it spells that, and what it costs."""
