"""Cameras, and for each view depth with confidence."""
