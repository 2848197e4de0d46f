# The published method: VGGT's geometry, a voxel consensus and guidance through the network.
geometry: vggt
consistency: paper
steps: 10
