"""Cameras, rotations, colour, filters and panoramas. Nothing here touches a file."""
