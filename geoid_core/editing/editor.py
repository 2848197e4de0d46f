"""A scene's Gaussians as a look leaves them."""

from functools import cached_property

import torch
from jaxtyping import Float
from torch import Tensor

from geoid_core.editing.boxes import inside
from geoid_core.editing.edits import apply_edits
from geoid_core.editing.look import Look, Selection
from geoid_core.editing.selection import Chosen, Selector
from geoid_core.runtime.latest import Latest
from geoid_core.runtime.progress import warn
from geoid_core.scene.extent import foreground, subject_distance
from geoid_core.scene.scene import Scene
from geoid_core.splat.gaussians import Gaussians


class Editor:
    """The scene itself never changes. The results for the latest look are kept."""

    def __init__(self, scene: Scene) -> None:
        self.scene = scene
        self._edited = Latest[Gaussians]()
        self._shown = Latest[Gaussians]()
        self._subject = Latest[Gaussians]()
        self._flags = Latest[Tensor]()

    def shown(self, look: Look) -> Gaussians:
        """Those that the look's crop leaves, with its edits."""
        if look.crop is None:
            return self._with_edits(look)
        return self._shown.get((look.edits, look.crop), lambda: self._with_edits(look).where(self._in_crop(look)))

    def subject(self, look: Look) -> Gaussians:
        """The same without the far background, which takes no new light."""
        key = look.edits, look.crop
        return self._subject.get(key, lambda: self._with_edits(look).where(self._in_crop(look) & self._is_near))

    def flags(self, selection: Selection, look: Look) -> Float[Tensor, "shown 1"]:
        """1 for each shown Gaussian that the selection takes, and 0 for the rest."""
        key = selection, look.crop
        return self._flags.get(key, lambda: self.select(selection)[self._in_crop(look), None].float())

    def _in_crop(self, look: Look) -> Chosen:
        gaussians = self.scene.gaussians
        if look.crop is None:
            return torch.ones(len(gaussians), dtype=torch.bool, device=self.scene.device)
        return inside(look.crop.box, gaussians.means, self.scene.frame)

    @cached_property
    def background(self) -> Gaussians:
        return self.scene.gaussians.where(~self._is_near)

    @cached_property
    def select(self) -> Selector:
        return Selector(self.scene.gaussians, self.scene.frame)

    @cached_property
    def subject_distance(self) -> float:
        return subject_distance(self.scene.gaussians, self.scene.cameras)

    @cached_property
    def _is_near(self) -> Chosen:
        return foreground(self.scene.gaussians, self.scene.cameras, self.subject_distance)

    def _with_edits(self, look: Look) -> Gaussians:
        def apply() -> Gaussians:
            for number, edit in enumerate(look.edits, 1):
                if problem := self.select.problem(edit.selection):
                    warn(f"Edit {number} {problem}.")
            return apply_edits(self.scene.gaussians, look.edits, self.select)

        return self._edited.get(look.edits, apply) if look.edits else self.scene.gaussians
