"""NeRF-synthetic's and TensoIR's folders, as the one transforms.json that Nerfstudio would have for them."""

from pathlib import Path

import numpy as np

from geoid_core.errors import GeoidError
from geoid_core.io.json_files import Json, read_json
from geoid_core.io.photos import locate_photo
from geoid_core.io.transforms_json import read_transforms

SPLITS = "train", "val", "test"


def is_benchmark(folder: Path) -> bool:
    return (folder / "transforms_train.json").is_file() or any(folder.glob("train_*/metadata.json"))


def merged_transforms(folder: Path) -> Json:
    frames_of = _nerf_synthetic if (folder / "transforms_train.json").is_file() else _tensoir
    splits = {split: frames for split in SPLITS if (frames := frames_of(folder, split))}
    names = {split: [frame["file_path"] for frame in frames] for split, frames in splits.items()}
    # Exporters write test cameras without rendering them.
    lists = {f"{split}_filenames": each for split, each in names.items() if any(locate_photo(folder, n) for n in each)}
    return {"frames": [frame for frames in splits.values() for frame in frames], **lists}


def _nerf_synthetic(folder: Path, split: str) -> list[Json]:
    if not (file := folder / f"transforms_{split}.json").is_file():
        return []
    shared = read_transforms(file)
    return [shared | frame for frame in shared.pop("frames")]


def _tensoir(folder: Path, split: str) -> list[Json]:
    """Each view has a folder, with a picture for each of several lights. One light is taken throughout."""
    pictures = sorted(path.name for path in min(folder.glob("train_*/metadata.json")).parent.glob("rgba*.png"))
    frames = []
    for file in sorted(folder.glob(f"{split}_*/metadata.json")):
        about = read_json(file)
        try:
            matrix = np.array(str(about["cam_transform_mat"]).split(","), float).reshape(4, 4).tolist()
            photo = f"{file.parent.name}/{pictures[0]}"
            frames.append({"file_path": photo, "camera_angle_x": about["cam_angle_x"], "transform_matrix": matrix})
        except (KeyError, ValueError, IndexError) as error:
            raise GeoidError(f"{file.parent} is not a view of TensoIR's, with metadata.json and rgba*.png.") from error
    return frames
