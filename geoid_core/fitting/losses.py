"""What training asks of the Gaussians: the photo's colour, the maps' materials, and a true surface."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from geoid_core.fitting.ssim import ssim
from geoid_core.fitting.views import SurfaceTargets, TrainingView
from geoid_core.imaging import Rgb
from geoid_core.maths.constants import constant
from geoid_core.maths.rays import pinhole_rays
from geoid_core.scene.scene import Scene
from geoid_core.splat.gbuffer import SOLID, GBuffer, Geometry

FAINT = 0.03


@dataclass(frozen=True)
class Losses:
    """The weights and thresholds. Calling it gives one view's weighted terms, by name."""

    ssim_share: float = 0.2
    """Of the colour loss. The rest is L1."""
    material_planes: tuple[float, ...] = (0.5, 0.5, 0.5, 0.25, 0.15)
    """Albedo's three, roughness and metallicity."""
    depth: float = 0.02
    depth_noise: float = 0.01
    """A share of the depth. Larger errors count less and less: stereo is confidently wrong on mirrors and outlines."""
    normals: float = 0.1
    coverage: float = 0.1
    silhouette: float = 0.5
    """Coverage must match a photo's alpha, and be zero in its sky."""
    haze: float = 6
    """Against faint coverage outside a photo's alpha, which costs the silhouette too little to be cleared."""
    flatness: float = 0.1
    flatness_ramp: float = 0.2
    """The share of the schedule over which flatness comes in. At first there is no surface to be flat along."""
    depth_step: float = 0.15
    """A share of the depth. A larger change between neighbours is an outline, and has no slope."""
    bending: float = 0.1
    """Against normals that change from pixel to pixel. It is absolute, so creases cost no more than curves."""
    sparsity: float = 0.004
    """What no picture needs fades and is pruned: floaters, and what is buried."""
    even_backdrop: float = 1.0
    """Where it barely shows through, it would turn into confetti to mend each photo, and show from new viewpoints."""

    def __call__(
        self, scene: Scene, gbuffer: GBuffer, picture: Rgb, view: TrainingView, progress: float
    ) -> dict[str, Tensor]:
        # The surface is judged at the centres of the blocks for which the dataset has depth.
        block = view.surface.block if view.surface else 2
        at_centres = F.interpolate(gbuffer.blended_geometry[None], scale_factor=1 / block, mode="bilinear")[0]
        geometry = Geometry.unpack(at_centres)
        rays = pinhole_rays(view.camera, picture.device, block)
        return {
            "colour": self._colour(picture, view),
            "materials": self._materials(gbuffer, view),
            **(self._against_the_dataset(geometry, rays, view.surface) if view.surface else {}),
            **({} if view.sky is None else {"silhouette": self._silhouette(gbuffer, view)}),
            "flatness": self.flatness * min(progress / self.flatness_ramp, 1) * self._unevenness(geometry, rays),
            "bending": self.bending * self._bending(geometry),
            "sparsity": self.sparsity * scene.gaussians.opacity_logits.sigmoid().mean(),
            "backdrop": self.even_backdrop * self._speckle(scene.backdrop),
        }

    def _colour(self, picture: Rgb, view: TrainingView) -> Tensor:
        photo = view.photo
        if (alpha := view.alpha) is not None:
            # Where the photo is mostly transparent, its colour has been blanked.
            photo = photo * alpha
            picture = torch.where(alpha > 0.5, picture, photo)
        if view.mask is not None:
            picture, photo = picture * view.mask, photo * view.mask
        return (1 - self.ssim_share) * F.l1_loss(picture, photo) + self.ssim_share * (1 - ssim(picture, photo))

    def _materials(self, gbuffer: GBuffer, view: TrainingView) -> Tensor:
        """Absolute errors, whose minimum is the median over views: one wrong view does not stain a surface."""
        # Coverage is divided out, so the maps ask neither for a surface in the sky nor for holes where they disagree.
        drawn = gbuffer.blended_materials * (gbuffer.coverage + 1e-4).reciprocal()
        counted = gbuffer.coverage.detach()
        if view.mask is not None:
            counted = counted * view.mask
        if view.sky is not None:
            counted = counted * (view.sky == 0)  # or the outline would take the sky's colour
        errors = (drawn - view.maps).abs().flatten(1) @ counted.flatten() / counted.numel()
        return errors @ (view.given * constant(self.material_planes, errors))

    def _silhouette(self, gbuffer: GBuffer, view: TrainingView) -> Tensor:
        coverage, alpha = gbuffer.coverage[0], view.alpha
        errors = coverage * (view.sky == 255) if alpha is None else (coverage - alpha).abs()
        if alpha is not None:
            errors = errors + (alpha == 0) * FAINT * (coverage / FAINT).log1p() * self.haze
        return self.silhouette * (errors if view.mask is None else errors * view.mask).mean()

    def _against_the_dataset(self, geometry: Geometry, rays: Rgb, surface: SurfaceTargets) -> dict[str, Tensor]:
        depth = surface.depth.clamp(min=1e-6)
        # Both errors are linear in the blend, so they need no division by coverage and hold where it is thin.
        off_plane = geometry.plane_distance / depth + (geometry.normal * rays).sum(0)
        off_centre = geometry.centre_depth / depth - geometry.coverage
        depth_errors = torch.log1p(off_plane.abs() / self.depth_noise)
        depth_errors = depth_errors + 0.3 * torch.log1p(off_centre.abs() / (3 * self.depth_noise))
        has_normal = surface.normals.abs().sum(0) > 0
        turned = (geometry.coverage - (geometry.normal * surface.normals).sum(0)).clamp(min=0)
        wrong_coverage = surface.solidity.clamp(min=0) - geometry.coverage * surface.solidity
        return {
            "depth": self.depth * (depth_errors * surface.confidence).mean(),
            "normals": self.normals * ((turned + 0.01).sqrt() * (surface.confidence * has_normal)).mean(),
            "coverage": self.coverage * wrong_coverage.mean(),
        }

    def _speckle(self, backdrop: Rgb) -> Tensor:
        return backdrop.diff(dim=1).square().mean() + (backdrop - backdrop.roll(1, 2)).square().mean()

    def _bending(self, geometry: Geometry) -> Tensor:
        normals = geometry.normal / geometry.coverage.detach().clamp(min=SOLID)
        return normals.diff(dim=1).abs().mean() + normals.diff(dim=2).abs().mean()

    def _unevenness(self, geometry: Geometry, rays: Rgb) -> Tensor:
        """How far the discs turn from the surface that their depth describes.

        Blended, their normals are shorter than coverage wherever they disagree, so this also aligns the discs.
        """
        depth = geometry.depth(rays)
        points = rays * depth
        across = points[:, 1:-1, 2:] - points[:, 1:-1, :-2]
        down = points[:, 2:, 1:-1] - points[:, :-2, 1:-1]
        slope = down.roll(-1, 0) * across.roll(1, 0) - down.roll(1, 0) * across.roll(-1, 0)  # their cross product
        slope = slope * slope.square().sum(0).clamp(min=1e-30).rsqrt()
        normal, coverage = geometry.normal[:, 1:-1, 1:-1], geometry.coverage[0, 1:-1, 1:-1]
        with torch.no_grad():
            is_smooth = across[2].abs() + down[2].abs() < self.depth_step * depth[1:-1, 1:-1]
        return ((coverage - (normal * slope).sum(0)) * (is_smooth & (coverage > SOLID))).mean()
