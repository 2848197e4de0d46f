"""Selections, material edits and lighting, as data that outlives any one set of Gaussians."""
