"""Selects whole objects: a mask in one picture, carried round the scene to the Gaussians on every side."""
