"""`ns-train geoid-splat`: Nerfstudio's interfaces over geoid_core.splat."""
