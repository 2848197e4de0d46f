"""A dense Open3D mesh made smooth and light."""

from typing import Any

import numpy as np
from scipy import sparse

SMOOTHING = 10
FIRST_WELD, WELD_GROWTH = 0.05, 1.2
"""The first is a share of a typical triangle's size."""
FOLDED = 0.2
"""The cosine between a triangle's normal and its corners' below which it lies over its neighbours."""
UNFOLDING_ROUNDS = 20


def simplified(mesh: Any, faces: int, *, is_closed: bool) -> Any:
    mesh = _decimated(mesh.filter_smooth_taubin(SMOOTHING), faces).remove_degenerate_triangles()
    if not is_closed:  # it would open holes
        mesh = mesh.remove_duplicated_triangles().remove_non_manifold_edges()
    _unfold(mesh.remove_unreferenced_vertices())
    return mesh


def _decimated(mesh: Any, faces: int) -> Any:
    """Open3D stops short at a ragged rim, where every collapse would flip a triangle. Welding frees it to go on."""
    mesh = mesh.simplify_quadric_decimation(faces)
    weld = FIRST_WELD * (mesh.get_surface_area() / faces) ** 0.5
    while len(mesh.triangles) > faces:
        mesh = mesh.simplify_vertex_clustering(weld).simplify_quadric_decimation(faces)
        weld *= WELD_GROWTH
    return mesh


def _unfold(mesh: Any) -> None:
    """Decimation leaves slivers folded over, and each would be an island in the textures. Their corners slide apart."""
    vertices, triangles = np.asarray(mesh.vertices), np.asarray(mesh.triangles)
    edges = triangles.ravel(), np.roll(triangles, 1, 1).ravel()
    links = sparse.coo_array((np.ones(triangles.size), edges), (len(vertices),) * 2).tocsr()
    links = (links + links.T).sign()
    for _ in range(UNFOLDING_ROUNDS):
        normals, of_faces = np.asarray(mesh.compute_vertex_normals().vertex_normals), np.asarray(mesh.triangle_normals)
        is_folded = (normals[triangles] * of_faces[:, None]).sum(2).mean(1) < FOLDED
        corners = np.unique(triangles[is_folded])
        pulls = (links @ vertices / links.sum(1)[:, None] - vertices)[corners] / 2
        vertices[corners] += pulls - normals[corners] * (pulls * normals[corners]).sum(1, keepdims=True)
        mesh.triangle_normals.clear()
        mesh.vertex_normals.clear()
    mesh.compute_vertex_normals()
