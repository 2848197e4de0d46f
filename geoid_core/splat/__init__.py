"""Flat Gaussians that carry materials, and how they are drawn."""
