"""The photos that a scene is trained on, and their views, of which only as many stay in memory as fit."""

import math
from collections.abc import Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import torch
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from geoid_core.dataset.reader import Dataset
from geoid_core.errors import GeoidError
from geoid_core.fitting.views import TrainingView, close_up, load_view, training_camera
from geoid_core.io.photos import decoding_bytes
from geoid_core.maths.camera import Camera
from geoid_core.runtime.progress import track
from geoid_core.runtime.workers import in_threads, thread_count
from geoid_core.scene.frame import ModelFrame
from geoid_core.scene.scene import Scene

KEPT_BYTES = 3 * 2**29
"""For the views that stay in memory. The rest are read again whenever their turn comes."""
VIEW_BYTES_A_PIXEL = 16
"""Eight for the photo and its maps, two for a mask and the sky, and at most six for the geometry."""
SPARE_GPU_BYTES = 6 * 2**30
"""Left free for the Gaussians, which are still few when the views move in."""
SAME_POSE = 1e-3
"""In the model's units and in radians."""


@dataclass(frozen=True)
class TrainingSet:
    dataset: Dataset
    trained: list[int]
    """The dataset's frames that are trained on, in the order of the scene's cameras."""
    frame: ModelFrame
    long_side: int

    @staticmethod
    def new(dataset: Dataset, long_side: int, held_out_share: float) -> "TrainingSet":
        frame = ModelFrame.around([frame.camera for frame in dataset.frames], dataset.up)
        return TrainingSet(dataset, dataset.training_frames(held_out_share), frame, long_side)

    @staticmethod
    def of_scene(scene: Scene, dataset: Dataset, long_side: int, held_out_share: float) -> "TrainingSet":
        """The frames that have the scene's cameras, in the scene's own frame, whatever the dataset now says is up."""

        def poses(cameras: Iterable[Camera]) -> np.ndarray:
            return np.array([scene.frame.camera(camera).world_from_camera.ravel() for camera in cameras])

        apart = cdist(poses(scene.cameras), poses(frame.camera for frame in dataset.frames))
        # Of two photos from one spot, the one that the dataset has for training is meant.
        unlikely = ~np.isin(np.arange(len(dataset.frames)), dataset.training_frames(held_out_share))
        views, trained = linear_sum_assignment(apart + SAME_POSE * unlikely)
        if len(views) < len(scene.cameras) or apart[views, trained].max() > SAME_POSE:
            raise GeoidError(
                f"{dataset.index} does not have the cameras that this run was trained on. "
                "The run can still be viewed, rendered and exported with Geo-ID's own commands."
            )
        return TrainingSet(dataset, trained.tolist(), scene.frame, long_side)

    @property
    def photo_side(self) -> int:
        return max(self.dataset.frames[self.trained[0]].camera.size)

    def held_out(self, split: str = "test") -> list[int]:
        return self.dataset.held_out_frames(self.trained, split)

    def camera(self, frame: int) -> Camera:
        return training_camera(self.dataset.frames[frame], self.frame, self.long_side)

    def view(self, frame: int, camera: Camera | None = None) -> TrainingView:
        """Through its training camera, or another in the same place."""
        return load_view(self.dataset.frames[frame], camera or self.camera(frame), self.frame.scale)


class TrainingViews(Sequence[TrainingView]):
    """Each photo whole, and then the close-ups of those that have pixels to spare. They start on the CPU."""

    def __init__(self, source: TrainingSet) -> None:
        self.source = source
        self.cameras = [source.camera(frame) for frame in source.trained]
        """One a photo."""
        self._shots = list(enumerate(self.cameras))
        for photo, frame in enumerate(source.trained):
            if nearer := close_up(self.cameras[photo], source.dataset.frames[frame].camera.size):
                self._shots.append((photo, nearer))
        kept = range(self._count_within(KEPT_BYTES))
        bytes_each = decoding_bytes(frame.camera.size for frame in source.dataset.frames)
        self._kept = list(track(in_threads(self._load, kept, bytes_each), "Loading views", len(kept)))
        self._readers = ThreadPoolExecutor(thread_count(bytes_each))
        self._coming: dict[int, Future[TrainingView]] = {}

    def __len__(self) -> int:
        return len(self._shots)

    def photo_of(self, view: int) -> int:
        return self._shots[view][0]

    def __getitem__(self, view: int) -> TrainingView:  # type: ignore[override]
        if view < len(self._kept):
            return self._kept[view]
        if view in self._coming:
            return self._coming.pop(view).result()
        return self._load(view)

    def on(self, device: torch.device, view: int) -> TrainingView:
        """A view that is kept in memory moves to the GPU for good, as long as that has room to spare."""
        stored = self[view]
        if stored.pixels.device == device:
            return stored
        moved = stored.to(device)
        if view < len(self._kept) and torch.cuda.mem_get_info(device)[0] > SPARE_GPU_BYTES:
            self._kept[view] = moved
        return moved

    def read_ahead(self, views: Iterable[int]) -> None:
        """Starts to read those of these that are not in memory."""
        for view in views:
            if view >= len(self._kept) and view not in self._coming:
                self._coming[view] = self._readers.submit(self._load, view)

    def make_room(self) -> None:
        """For work that reads each view only once or twice, and needs the memory for itself."""
        del self._kept[self._count_within(KEPT_BYTES / 5) :]

    def _count_within(self, budget: float) -> int:
        sizes = np.cumsum([VIEW_BYTES_A_PIXEL * math.prod(camera.size) for _, camera in self._shots])
        return int(np.searchsorted(sizes, budget))

    def _load(self, view: int) -> TrainingView:
        photo, camera = self._shots[view]
        return self.source.view(self.source.trained[photo], camera)
