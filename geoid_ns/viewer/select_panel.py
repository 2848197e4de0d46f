"""The tools that select, for one browser tab."""

from contextlib import suppress
from typing import Any

import numpy as np
import torch
from viser import Icon

from geoid_core.editing.boxes import box_from_model
from geoid_core.editing.picking import visible_in
from geoid_core.editing.steps import AnyStep, InBox, Invert, Region, Subject, Wedge
from geoid_core.errors import GeoidError
from geoid_core.objects.picker import ObjectPicker
from geoid_core.objects.segmenter import DOWNLOAD_NOTICE, Prompt, load_sam, needs_downloading
from geoid_ns.viewer.notices import busy
from geoid_ns.viewer.space import SCALE, camera_of, to_dataset
from geoid_ns.viewer.tab import Desk, Tab

FIRST_BOX = 0.15
"""Its half side in the model's units, with nothing selected."""
CORNERS = np.array(list(np.ndindex(2, 2, 2)))
BOX_OUTLINE = (0, 1, 3, 2, 0, 4, 5, 1, 5, 7, 3, 7, 6, 2, 6, 4)
"""One line along all twelve edges."""
BOX_COLOUR = (255, 210, 60)


class SelectPanel(Tab):
    def __init__(self, desk: Desk, client: Any) -> None:
        super().__init__(desk, client.gui)
        gui, self._client, self.hand = self.gui, client, self.session.hands[client.client_id]
        self._box: list[Any] = []
        """Its two corners' handles and its outline, while it is being shaped."""
        self.unfinished = 0
        """How many objects are selected only on their near side so far."""
        self._mode = gui.add_dropdown("Mode", ("replace", "add", "subtract"))
        tools = [
            ("Click an object", Icon.CLICK, "click", self._object),
            ("Drag round an object", Icon.LASSO, "rect-select", self._object),
            ("Click a surface", Icon.COLOR_PICKER, "click", self.action(self._region)),
            ("Drag a rectangle", Icon.MARQUEE_2, "rect-select", self.action(self._rectangle)),
        ]
        for label, icon, kind, callback in tools:
            button = gui.add_button(label, icon=icon)
            prompt = "Click in the scene." if kind == "click" else "Drag in the scene."
            if callback == self._object:
                button.on_click(self._load_the_model)
            button.on_click(self.pointer_tool(kind, prompt, callback))
        self._tolerance = gui.add_slider("Tolerance", 0.02, 1.0, 0.01, Region.model_fields["tolerance"].default)
        self._tolerance.on_update(self.action(self._retune))
        self._only_visible = gui.add_checkbox("Only visible", True, hint="For the rectangle")
        self.button("Shape a box", self._shape_a_box, Icon.BOX, "Drag its two corners")
        self.button("Find the subject", lambda _: self._extend(Subject()), Icon.FOCUS_2)
        self.button("Invert", lambda _: self._extend(Invert()), Icon.CONTRAST)
        self.button("Clear", lambda _: self.clear(), Icon.X)

    def clear(self) -> None:
        self.put_the_box_away()
        self.hand.selection = ()

    def put_the_box_away(self) -> None:
        while self._box:
            self._box.pop().remove()

    def _extend(self, step: AnyStep) -> None:
        self.put_the_box_away()
        crop = self.session.look_on_screen.crop
        if not isinstance(step, Invert):
            step = step.but(mode="subtract" if self._mode.value == "subtract" else "add")
            if self._mode.value == "replace":
                self.hand.selection = ()
        self.hand.selection = (*self.hand.selection, step.but(within=crop and crop.box))
        self.hand.highlight = True
        if not isinstance(step, InBox) and not self.session.stage().select(self.hand.selection).any():
            raise GeoidError("Nothing is selected now.")

    def _revise(self, old: AnyStep, new: AnyStep) -> None:
        """Wherever the user has left it by now."""
        kept = {name: getattr(old, name) for name in ("mode", "within")}
        self.hand.selection = tuple(new.but(**kept) if step == old else step for step in self.hand.selection)
        self.hand.highlight = True

    def _load_the_model(self, event: Any) -> None:
        if needs_downloading():
            event.client.add_notification("", DOWNLOAD_NOTICE)
        # A failure is told at the click, which tries again.
        with busy(event.client, "Loading SAM 2.1"), suppress(GeoidError):
            load_sam(self.session.stage().scene.device)

    def _object(self, event: Any) -> None:
        """The near side shows at once. Then the viewer gets its turn between the other views."""
        begun: list[tuple[ObjectPicker, AnyStep]] = []

        def begin(_: Any) -> None:
            stage, corners = self.session.stage(), np.sort(event.screen_pos, axis=0).tolist()
            picker = ObjectPicker(stage, self.session.look_on_screen, load_sam(stage.scene.device))
            picker.begin(
                camera_of(event.client), Prompt(on=corners) if len(corners) == 1 else Prompt(box=tuple(corners))
            )
            self._extend(picker.step())
            begun.append((picker, self.hand.selection[-1]))
            self.unfinished += 1

        self.action(begin)(event)
        if begun:
            self._carry_round(event, *begun[0])

    def _carry_round(self, event: Any, picker: ObjectPicker, first_step: AnyStep) -> None:
        try:
            with busy(event.client, "Selecting"):
                for _ in picker.go_round():  # it only reads its own snapshot, so it needs no lock
                    pass
                self.action(lambda _: self._revise(first_step, picker.step()))(event)
        finally:
            self.unfinished -= 1

    def _region(self, event: Any) -> None:
        self._extend(self.hit(event).region(self._tolerance.value))

    def _rectangle(self, event: Any) -> None:
        stage, camera, (low, high) = self.session.stage(), camera_of(event.client), np.sort(event.screen_pos, axis=0)
        if self._only_visible.value:
            step = visible_in(stage.scene, stage.editor.edited(self.session.look_on_screen), camera, low, high)
            if step is None:
                raise GeoidError("There is nothing in the rectangle.")
            return self._extend(step)
        rays = camera.rays(torch.tensor(np.array([low, [high[0], low[1]], high, [low[0], high[1]]]))).numpy()
        corners = rays @ camera.world_from_camera[:3, :3].T @ self.frame.rotation
        self._extend(Wedge(eye=to_dataset(event.client.camera.position, self.frame), corners=corners.tolist()))

    def _retune(self, _: Any) -> None:
        """The slider acts on the latest click too."""
        if self.hand.selection and isinstance(last := self.hand.selection[-1], Region):
            self._revise(last, last.but(tolerance=self._tolerance.value))

    def _shape_a_box(self, _: Any) -> None:
        """It starts round what is selected."""
        stage = self.session.stage()
        chosen = stage.scene.gaussians.means[stage.select(self.hand.selection)].cpu().numpy()
        bounds = np.quantile(chosen, [0.002, 0.998], 0) if len(chosen) else FIRST_BOX * np.array([[-1] * 3, [1] * 3])
        self._extend(self._step_between(*bounds))
        for index, corner in enumerate(bounds):
            self._box.append(
                self._client.scene.add_transform_controls(
                    f"/box_{index}", 0.7, disable_rotations=True, depth_test=False, position=SCALE * corner
                )
            )
            self.follow(self._box[-1], self._follow_the_corners)
        self._follow_the_corners()

    def _follow_the_corners(self) -> None:
        if not self._box:
            return
        low, high = np.sort([handle.position for handle in self._box[:2]], 0)
        self._revise(self.hand.selection[-1], self._step_between(low / SCALE, high / SCALE))
        path = np.where(CORNERS, high, low)[list(BOX_OUTLINE)]
        outline = self._client.scene.add_spline_catmull_rom(
            "/box", path, "catmullrom", 0, line_width=2, color=BOX_COLOUR, segments=len(path) - 1
        )
        self._box[2:] = [outline]

    def _step_between(self, low: np.ndarray, high: np.ndarray) -> InBox:
        return InBox(**dict(box_from_model((low + high) / 2, np.eye(3), high - low, self.frame)))
