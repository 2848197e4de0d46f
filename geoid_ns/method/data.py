"""The dataparser and datamanager. Nerfstudio's own undistort and crop the photo but not what goes with it."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
import tyro
from nerfstudio.cameras.cameras import Cameras
from nerfstudio.data.datamanagers.full_images_datamanager import FullImageDatamanager, FullImageDatamanagerConfig
from nerfstudio.data.dataparsers.base_dataparser import DataParser, DataParserConfig, DataparserOutputs
from nerfstudio.data.datasets.base_dataset import InputDataset
from nerfstudio.data.scene_box import SceneBox

from geoid_core.dataset.cache import PerView
from geoid_core.dataset.reader import Dataset, read_dataset
from geoid_core.splat.training import frame_of, load_views
from geoid_core.splat.views import View, load_view, training_camera
from geoid_ns.method.cameras import to_nerfstudio


@dataclass
class GeoidDataParserConfig(DataParserConfig):
    _target: type = field(default_factory=lambda: GeoidDataParser)
    long_side: int | None = None
    """The most pixels along a training image's long side. Default: 1600 on a GPU, 480 on the CPU."""
    downscale_factor: int | None = None
    """Divide the largest photo's size by this, in place of long-side."""
    held_out_share: float = 0.1
    """The share of the photos kept for evaluation, where the dataset lists none."""


class GeoidDataParser(DataParser):
    config: GeoidDataParserConfig

    def __init__(self, config: GeoidDataParserConfig, scale_factor: float = 1) -> None:
        super().__init__(config)
        self.dataset: Dataset = read_dataset(Path(config.data))
        self.model_from_dataset = frame_of(self.dataset)
        largest = max(max(frame.camera.size) for frame in self.dataset.frames)
        wanted = largest // config.downscale_factor if config.downscale_factor else config.long_side or largest
        self.long_side = int(min(wanted, largest) * scale_factor)

    def frames(self, split: str) -> list[int]:
        return self.dataset.split(split, self.config.held_out_share)

    def _generate_dataparser_outputs(self, split: str = "train") -> DataparserOutputs:
        # Nerfstudio cannot do without an evaluation set.
        indices = self.frames(split) or self.frames("train")[:1]
        frames, moved = [self.dataset.frames[i] for i in indices], self.model_from_dataset
        return DataparserOutputs(
            image_filenames=[frame.photo for frame in frames],
            cameras=to_nerfstudio([training_camera(frame, moved, self.long_side) for frame in frames]),
            scene_box=SceneBox(aabb=torch.tensor([[-1.0, -1, -1], [1, 1, 1]])),
            metadata={"frames": frames, "model_from_dataset": moved, "long_side": self.long_side},
            dataparser_transform=torch.tensor(moved.matrix[:3] / moved.scale).float(),
            dataparser_scale=moved.scale,
        )


class GeoidDataset(InputDataset):
    def view(self, index: int) -> View:
        return load_view(
            self.metadata["frames"][index], self.metadata["model_from_dataset"], self.metadata["long_side"]
        )

    def get_numpy_image(self, image_idx: int) -> np.ndarray:
        return self.view(image_idx).pixels[:3].permute(1, 2, 0).numpy()


@dataclass
class GeoidDataManagerConfig(FullImageDatamanagerConfig):
    _target: type = field(default_factory=lambda: GeoidDataManager)
    dataparser: GeoidDataParserConfig = field(default_factory=GeoidDataParserConfig)
    cache_images: tyro.conf.Suppress[str] = "cpu"
    cache_images_type: tyro.conf.Suppress[str] = "uint8"


class GeoidDataManager(FullImageDatamanager):
    config: GeoidDataManagerConfig

    def __init__(self, config: GeoidDataManagerConfig, device: Any = "cpu", test_mode: str = "val", **_: Any) -> None:
        self.config, self.device, self.test_mode, self.world_size = config, device, test_mode, 1
        self.test_split = "val" if test_mode == "val" else "test"
        config.dataparser.data = config.data = config.data or config.dataparser.data
        self.dataparser = config.dataparser._target(config.dataparser, config.camera_res_scale_factor)
        self.train_dataparser_outputs = self.dataparser.get_dataparser_outputs("train")
        self.train_dataset = GeoidDataset(self.train_dataparser_outputs)
        self.eval_dataset = GeoidDataset(self.dataparser.get_dataparser_outputs(self.test_split))
        super(FullImageDatamanager, self).__init__()

    @cached_property
    def training_views(self) -> list[View]:
        return load_views(self.dataparser.dataset, self.dataparser.frames("train"), self.dataparser.long_side)

    @property
    def fixed_indices_eval_dataloader(self) -> Any:
        # Lazily, because the viewer reads every public attribute.
        return PerView(len(self.eval_dataset), self._eval_item, remembered=0)

    def next_eval_image(self, step: int) -> tuple[Cameras, dict[str, Any]]:
        return self._eval_item(int(torch.randint(len(self.eval_dataset), ())))

    def get_train_rays_per_batch(self) -> int:
        return self.training_views[0].pixels[0].numel()

    def _eval_item(self, index: int) -> tuple[Cameras, dict[str, Any]]:
        view = self.eval_dataset.view(index).to(self.device)
        return self.eval_dataset.cameras[index : index + 1].to(self.device), {"view": view}
