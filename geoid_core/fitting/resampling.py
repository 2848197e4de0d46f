"""A frame's pictures through a training camera, all by one and the same resampling."""

from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image

from geoid_core.dataset.reader import Frame
from geoid_core.errors import GeoidError
from geoid_core.imaging import Plane, Planes, from_pil, pixel_centres, same_shape, sample
from geoid_core.io.photos import OPAQUE_ABOVE, alpha_of, blank_hidden, open_image, planes_of
from geoid_core.maths.camera import Camera, Uv


class Resampler:
    def __init__(self, frame: Frame, camera: Camera) -> None:
        """`camera` is a pinhole in the frame's place, which sees all of its photo or a part."""
        self.frame = frame
        self.camera = camera
        zoom = camera.fx / frame.camera.pinhole(cover=False).fx
        self.whole_size = round(zoom * frame.camera.width), round(zoom * frame.camera.height)
        """Of the whole photo, at the camera's scale."""
        is_only_resized = abs(self.whole_size[0] - camera.width) <= 1 and not any(frame.camera.distortion)
        if is_only_resized:
            self.whole_size = camera.size
        self._uv = None if is_only_resized else self.uv_in_photo(pixel_centres(camera.size))

    def uv_in_photo(self, uv: Uv) -> Uv:
        return replace(self.frame.camera, world_from_camera=np.eye(4)).project(self.camera.rays(uv))[0]

    def read(self, path: Path, *, colour: bool) -> Planes:
        """Without `colour`, its first plane."""
        with open_image(path) as image:
            if not same_shape(image.size, self.frame.camera.size):
                raise GeoidError("{} is {}×{} for a photo of {}×{}.".format(path, *image.size, *self.frame.camera.size))
            image.draft(None, self.whole_size)
            return self._resampled(blank_hidden(planes_of(image, colour=colour), image))

    def read_alpha(self) -> Plane | None:
        """None unless the photo is transparent somewhere."""
        with open_image(self.frame.photo) as image:
            alpha = alpha_of(image)
        if alpha is None or np.asarray(alpha).min() > OPAQUE_ABOVE:
            return None
        return self._resampled(alpha)[0].clamp(0, 1)

    def _resampled(self, image: Image.Image) -> Planes:
        planes = from_pil(image, self.whole_size)
        return planes if self._uv is None else sample(planes, self._uv, "bicubic")
