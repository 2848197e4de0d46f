"""Estimates the light of the photos, and makes the materials explain them under it."""
