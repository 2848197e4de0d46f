"""Geo-ID: material maps that agree across views. Nothing here imports Nerfstudio."""
