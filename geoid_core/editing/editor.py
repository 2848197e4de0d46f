"""A scene's Gaussians as a look leaves them."""

from collections.abc import Hashable
from functools import cached_property

from jaxtyping import Bool, Float
from torch import Tensor

from geoid_core.editing.boxes import inside
from geoid_core.editing.edits import Edited, apply_edits
from geoid_core.editing.look import Look
from geoid_core.editing.selection import Selector
from geoid_core.editing.steps import Selection
from geoid_core.runtime.latest import Latest
from geoid_core.runtime.progress import warn
from geoid_core.scene.ground import Ground
from geoid_core.scene.scene import Scene
from geoid_core.scene.survey import Survey
from geoid_core.splat.gaussians import Gaussians


class Editor:
    """The scene itself never changes. The results for the latest look are kept."""

    def __init__(self, scene: Scene) -> None:
        self.scene = scene
        self.survey = Survey(scene)
        self._uncropped = Latest[Edited]()
        self._cropped = Latest[Edited]()
        self._surfaces = Latest[Edited]()
        self._flags = Latest[Tensor]()

    def edited(self, look: Look) -> Edited:
        """Those that the look's edits and crop leave."""
        edited = self._uncropped.get(look.active_edits, lambda: self._apply(look))
        if (crop := look.crop) is None:
            return edited
        key = look.active_edits, crop.box
        return self._cropped.get(key, lambda: edited.where(inside(crop.box, edited.gaussians.means, self.scene.frame)))

    def surfaces(self, look: Look) -> Edited:
        """The same without the far background, which takes no new light."""
        edited, key = self.edited(look), (look.active_edits, look.crop)
        return self._surfaces.get(key, lambda: edited.where(self.survey.roles.is_surface[edited.source]))

    def shown(self, look: Look) -> Gaussians:
        return self.edited(look).gaussians

    def subject(self, look: Look) -> Gaussians:
        return self.surfaces(look).gaussians

    def casts_shadow(self, look: Look) -> Bool[Tensor, "splats"]:
        """For each of the scene's Gaussians."""
        casts = self.survey.roles.casts_shadow
        for edit in look.active_edits:
            if edit.keep_only or edit.move:  # what the user has taken in hand is no mere surroundings
                casts = casts | self.select(edit.selection)
            if edit.casts_shadow is not None:
                casts = casts.masked_fill(self.select(edit.selection), edit.casts_shadow)
        return casts

    def ground(self, look: Look) -> Ground | None:
        """The scene's. It gives way under an isolated object that has been turned or lowered through it."""
        ground, means = self.survey.ground, self.subject(look).means
        if ground and look.isolates and len(means) and any(edit.move for edit in look.active_edits):
            return ground._replace(level=ground.level.minimum(Ground.under(means, ground.normal).level))
        return ground

    def flags(self, selection: Selection, look: Look) -> Float[Tensor, "shown 1"]:
        """1 for each shown Gaussian that the selection takes, and 0 for the rest."""
        key = selection, shape_of(look)
        return self._flags.get(key, lambda: self.select(selection)[self.edited(look).source, None].float())

    @cached_property
    def background(self) -> Gaussians:
        return self.scene.gaussians.where(~self.survey.roles.is_surface)

    @cached_property
    def select(self) -> Selector:
        return Selector(self.survey)

    def _apply(self, look: Look) -> Edited:
        for number, edit in enumerate(look.edits, 1):
            if edit.enabled and (problem := self.select.problem(edit.selection)):
                warn(f"Edit {number} {problem}.")
        return apply_edits(self.survey, look.active_edits, lambda selection: self.select(selection))


def shape_of(look: Look) -> Hashable:
    """Equal for looks that leave the same Gaussians in the same places, whatever their materials."""
    return tuple(edit for edit in look.active_edits if edit.reshapes), look.crop and look.crop.box
