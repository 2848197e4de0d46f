"""Deferred glTF shading under an environment map, with shadows and bounce from the scene itself."""
