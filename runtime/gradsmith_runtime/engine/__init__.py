"""Runs the recorded graph backward."""
