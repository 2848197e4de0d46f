"""How light moves through the scene as a look leaves it. Each costly step is redone only when its inputs change."""

from geoid_core.editing.editor import Editor, shape_of
from geoid_core.editing.look import Look
from geoid_core.rendering.catcher import ShadowCatcher
from geoid_core.rendering.lights import Lights
from geoid_core.rendering.probes import LitProbes, Probes
from geoid_core.runtime.latest import Latest
from geoid_core.scene.ground import Ground
from geoid_core.scene.surface import Surface


class Transport:
    def __init__(self, editor: Editor, lights: Lights) -> None:
        self._editor = editor
        self._lights = lights
        self._probes = Latest[Probes]()
        self._lit_probes = Latest[LitProbes](kept=2)  # a frame may need the estimated light and the lamps
        self._catcher = Latest[ShadowCatcher]()

    def probes(self, look: Look) -> Probes:
        def trace() -> Probes:
            editor, edited = self._editor, self._editor.surfaces(look)
            surface = Surface(edited.gaussians, editor.scene.cameras, editor.survey.subject_distance)
            return Probes(surface, edited.gaussians, editor.casts_shadow(look)[edited.source])

        return self._probes.get(shape_of(look), trace)

    def lit_probes(self, look: Look) -> LitProbes:
        def bounce() -> LitProbes:
            return self.probes(look).lit_by(self._lights.light(look.light), self._editor.subject(look))

        return self._lit_probes.get((shape_of(look), look.active_edits, self._lights.key(look.light)), bounce)

    def catcher(self, look: Look) -> ShadowCatcher:
        key = shape_of(look), look.light.up
        return self._catcher.get(key, lambda: ShadowCatcher(self.ground(look), self.probes(look)))

    def ground(self, look: Look) -> Ground:
        """The one that was found. Where there is none, or the user has set another up, a plane under what is shown."""
        if look.light.up is None and (found := self._editor.ground(look)):
            return found
        means = self._editor.subject(look).means
        return Ground.under(means, means.new_tensor(self._lights.upright_from_model(look.light)[2]))
