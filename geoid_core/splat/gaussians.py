"""Flat Gaussians with a captured colour and a material."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import torch.nn.functional as F
from jaxtyping import Bool, Float, Int
from scipy.spatial.transform import Rotation
from torch import Tensor

from geoid_core.maths import harmonics
from geoid_core.maths.camera import Camera
from geoid_core.maths.materials import Materials
from geoid_core.maths.rotations import Quats, Similarity
from geoid_core.splat.rasterise import Ellipsoids

THICKNESS = 1e-5
"""Of every Gaussian, in the model's units: nothing to see, but a finite logarithm for other programs' files."""
FIRMING = 1.0
"""Added to opacity's logit."""


@dataclass(frozen=True)
class Gaussians:
    """Each is a disc across its own z axis. These are the values that the optimiser sees."""

    means: Float[Tensor, "splats 3"]
    quats: Quats
    log_radii: Float[Tensor, "splats 2"]
    opacity_logits: Float[Tensor, "splats"]
    colours: Float[Tensor, "splats 3"]
    """sRGB, as captured, averaged over directions."""
    colour_rest: harmonics.Rest
    materials: Float[Tensor, "splats 5"]
    """Encoded as in the maps, and kept in 0..1."""
    tilts: Float[Tensor, "splats 3"] | None = None
    """Added to the normal for shading: relief that is finer than the discs. Refinement finds them."""

    def __len__(self) -> int:
        return len(self.means)

    def tensors(self) -> dict[str, Tensor]:
        return {name: tensor for name, tensor in vars(self).items() if tensor is not None}

    def map(self, change: Callable[[Tensor], Tensor]) -> "Gaussians":
        return Gaussians(**{name: change(tensor) for name, tensor in self.tensors().items()})

    def firmed(self) -> "Gaussians":
        """Training leaves surfaces a little see-through, so that a rod's depth blends with what lies behind it."""
        return replace(self, opacity_logits=self.opacity_logits + FIRMING)

    def where(self, keep: Bool[Tensor, "splats"] | Int[Tensor, "kept"]) -> "Gaussians":
        return self.map(lambda tensor: tensor[keep])

    @property
    def areas(self) -> Float[Tensor, "splats"]:
        """How much surface each would cover alone."""
        return 2 * math.pi * self.opacity_logits.sigmoid() * self.log_radii.sum(1).exp()

    @property
    def material(self) -> Materials:
        """Views of `materials`, each with the splats first."""
        return Materials.unpack(self.materials, dim=1)

    @property
    def log_scales(self) -> Float[Tensor, "splats 3"]:
        return F.pad(self.log_radii, (0, 1), value=math.log(THICKNESS))

    @property
    def ellipsoids(self) -> Ellipsoids:
        return Ellipsoids(self.means, self.quats, self.log_scales.exp(), self.opacity_logits.sigmoid())

    def colours_from(self, camera: Camera) -> Float[Tensor, "splats 3"]:
        if not self.colour_rest.shape[1]:
            return self.colours.clamp(min=0)
        sight = F.normalize(self.means.detach() - camera.pose(self.means).position)
        weights = harmonics.basis(sight, self.colour_rest.shape[1]).contiguous()
        return (self.colours + (weights[:, None] @ self.colour_rest)[:, 0]).clamp(min=0)

    def moved(self, similarity: Similarity) -> "Gaussians":
        x, y, z, w = Rotation.from_matrix(similarity.rotation).as_quat()
        left_product = self.quats.new_tensor([[w, -x, -y, -z], [x, w, -z, y], [y, z, w, -x], [z, -y, x, w]])
        return replace(
            self,
            means=similarity.points(self.means).float(),
            quats=self.quats @ left_product.T,
            log_radii=self.log_radii + math.log(similarity.scale),
            colour_rest=harmonics.rotated(self.colour_rest, similarity.rotation),
            tilts=None if self.tilts is None else self.tilts @ self.tilts.new_tensor(similarity.rotation).T,
        )
