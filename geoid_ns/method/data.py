"""The dataparser and datamanager. Nerfstudio's own undistort and crop the photo but not what goes with it."""

from dataclasses import dataclass, field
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

from geoid_core.dataset.reader import read_dataset
from geoid_core.dataset.splits import HELD_OUT_SHARE
from geoid_core.fitting.resampling import Resampler
from geoid_core.fitting.training_set import TrainingSet
from geoid_core.fitting.views import TrainingView
from geoid_core.imaging import to_pil
from geoid_core.runtime.per_view import PerView
from geoid_ns.method.cameras import to_nerfstudio
from geoid_ns.options import Unset


@dataclass
class GeoidDataParserConfig(DataParserConfig):
    _target: type = field(default_factory=lambda: GeoidDataParser)
    long_side: Unset[int] = None
    """The most pixels along a training image's long side. Default: 1600 on a GPU, 480 on the CPU."""
    downscale_factor: Unset[int] = None
    """Divide the largest photo's size by this, in place of long-side."""
    held_out_share: Unset[float] = None
    """The share of the photos kept for evaluation, where the dataset lists none. Default: 0.1."""

    # No field, so never saved: a loaded checkpoint's scene, whose frame and training views then hold.
    trained_scene = None


class GeoidDataParser(DataParser):
    config: GeoidDataParserConfig

    def __init__(self, config: GeoidDataParserConfig, scale_factor: float = 1) -> None:
        super().__init__(config)
        dataset = read_dataset(Path(config.data))
        largest = max(max(frame.camera.size) for frame in dataset.frames)
        wanted = largest // config.downscale_factor if config.downscale_factor else config.long_side or largest
        long_side = int(min(wanted, largest) * scale_factor)
        share = HELD_OUT_SHARE if config.held_out_share is None else config.held_out_share
        if config.trained_scene is None:
            self.training_set = TrainingSet.new(dataset, long_side, share)
        else:
            self.training_set = TrainingSet.of_scene(config.trained_scene, dataset, long_side, share)

    def frames(self, split: str) -> list[int]:
        """Where nothing was held out, ns-render still gets cameras to draw from. Nothing is scored on them."""
        held_out = [] if split == "train" else self.training_set.held_out(split)
        return held_out or self.training_set.trained

    def _generate_dataparser_outputs(self, split: str = "train") -> DataparserOutputs:
        source, frames = self.training_set, self.frames(split)
        return DataparserOutputs(
            image_filenames=[source.dataset.frames[frame].photo for frame in frames],
            cameras=to_nerfstudio([source.camera(frame) for frame in frames]),
            scene_box=SceneBox(aabb=torch.tensor([[-1.0, -1, -1], [1, 1, 1]])),
            metadata={"training_set": source, "frames": frames},
            dataparser_transform=torch.tensor(source.frame.matrix[:3] / source.frame.scale),
            dataparser_scale=source.frame.scale,
        )


class GeoidDataset(InputDataset):
    def view(self, index: int) -> TrainingView:
        return self.metadata["training_set"].view(self.metadata["frames"][index])

    def get_numpy_image(self, image_idx: int) -> np.ndarray:
        source, frame = self.metadata["training_set"], self.metadata["frames"][image_idx]
        reader = Resampler(source.dataset.frames[frame], source.camera(frame))
        return np.array(to_pil(reader.read(reader.frame.photo, colour=True).expand(3, -1, -1)))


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
        self.eval_dataset: Any = None
        if test_mode != "val" or self.dataparser.training_set.held_out("val"):
            self.eval_dataset = GeoidDataset(self.dataparser.get_dataparser_outputs(self.test_split))
        super(FullImageDatamanager, self).__init__()

    @property
    def fixed_indices_eval_dataloader(self) -> Any:
        # Lazily, because the viewer reads every public attribute.
        return PerView(len(self.eval_dataset or ()), self._eval_item, remembered=0)

    def next_eval_image(self, step: int) -> tuple[Cameras, dict[str, Any]]:
        return self._eval_item(int(torch.randint(len(self.eval_dataset), ())))

    def get_train_rays_per_batch(self) -> int:
        cameras = self.train_dataset.cameras
        return int(cameras.width[0] * cameras.height[0])

    def _eval_item(self, index: int) -> tuple[Cameras, dict[str, Any]]:
        view = self.eval_dataset.view(index).to(self.device)
        return self.eval_dataset.cameras[index : index + 1].to(self.device), {"view": view}
