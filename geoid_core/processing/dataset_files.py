"""The files of the dataset that docs/formats.md describes."""

import json
import re
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path, PurePosixPath

import numpy as np
from PIL import Image

from geoid_core.dataset.reader import FORMAT_VERSION
from geoid_core.imaging import strips, to_pil
from geoid_core.io.json_files import Json
from geoid_core.io.photos import LOSSLESS_SUFFIXES, Photo, decoding_bytes
from geoid_core.io.ply import write_ply
from geoid_core.io.transforms_json import camera_entries
from geoid_core.maths.filters import Guide
from geoid_core.maths.materials import CHANNELS
from geoid_core.processing.consensus.passes import Prediction
from geoid_core.processing.geometry.cloud import Cloud
from geoid_core.runtime.files import atomic
from geoid_core.runtime.progress import track
from geoid_core.runtime.workers import in_threads
from geoid_core.settings import Settings

TRAINING_SIDE = 1600
"""Nerfstudio looks for halved copies of photos that are longer than this."""


def write_frames(folder: Path, prediction: Prediction, channels: Sequence[str]) -> dict[Path, Json]:
    """Each view's files, and its entry in transforms.json by the photo's path, in the order of the photos' names."""
    linked = prediction.linked
    stems = _unique_stems(linked.photos)
    masked = any(photo.masked for photo in linked.photos)
    longest = max(max(photo.size) for photo in linked.photos)
    factors = [1] + [2**power for power in range(1, 6) if longest > TRAINING_SIDE * 2 ** (power - 1)]

    def write(view: int) -> Json:
        photo, stem = linked.photos[view], stems[view]
        suffix = ".png" if photo.transparent or photo.path.suffix.lower() in LOSSLESS_SUFFIXES else ".jpg"
        files = {"file_path": f"images/{stem}{suffix}"} | ({"mask_path": f"masks/{stem}.png"} if masked else {})
        files |= {f"{channel}_file_path": f"{channel}/{stem}.png" for channel in channels}
        files["geometry_file_path"] = f"geometry/{stem}.npz"
        # The geometry is written last, so it marks a view that an interrupted run finished.
        if not (folder / files["geometry_file_path"]).exists():
            image, alpha = photo.image(), photo.alpha()
            for factor in factors:
                tag = f"_{factor}" if factor > 1 else ""
                size = image.width // factor, image.height // factor
                resized = image.resize(size, Image.Resampling.LANCZOS)
                if alpha:
                    resized.putalpha(alpha.resize(size, Image.Resampling.BOX))
                _save(resized, folder / f"images{tag}/{stem}{suffix}")
                if masked:
                    _save(Image.fromarray(photo.mask(size).numpy()).convert("L"), folder / f"masks{tag}/{stem}.png")
            for channel, picture in _full_size_maps(prediction, view, image, channels).items():
                _save(picture, folder / files[f"{channel}_file_path"])
            with atomic(folder / files["geometry_file_path"]) as partial:
                np.savez_compressed(partial, **{name: a.numpy() for name, a in vars(linked.geometry[view]).items()})
        return {"source_name": photo.name, **files, **camera_entries(linked.cameras[view])}

    views = sorted(range(len(stems)), key=lambda view: linked.photos[view].name)
    bytes_each = decoding_bytes(photo.size for photo in linked.photos) + prediction.native[0].nbytes
    frames = list(track(in_threads(write, views, bytes_each), "Writing maps", len(views)))
    return {linked.photos[view].path: frame for view, frame in zip(views, frames, strict=True)}


def _full_size_maps(
    prediction: Prediction, view: int, photo: Image.Image, channels: Sequence[str]
) -> dict[str, Image.Image]:
    """Strip by strip, since enlarging takes about 100 bytes a pixel."""
    pictures = {channel: Image.new("RGB" if channel == "albedo" else "L", photo.size) for channel in channels}
    all_rows = list(strips(photo.size))
    for rows, maps in zip(all_rows, prediction.enlarged(view, Guide(photo), all_rows), strict=True):
        for channel, picture in pictures.items():
            picture.paste(to_pil(maps[CHANNELS[channel]]), (0, rows.start))
    return pictures


def write_index(folder: Path, frames: dict[Path, Json], splits: dict[str, list[Path]], about: Json) -> None:
    index = {
        "geoid": {"format_version": FORMAT_VERSION, **about},
        "camera_model": "OPENCV",
        "ply_file_path": "sparse_pc.ply",
        **{
            f"{split}_filenames": [frames[path]["file_path"] for path in paths if path in frames]
            for split, paths in splits.items()
        },
        "frames": list(frames.values()),
    }
    (folder / "transforms.json").write_text(json.dumps(index, indent=1))


def shareable(settings: Settings) -> Json:
    """Datasets get passed on, so the folders of this machine are recorded by their last name only."""
    return {
        name: Path(value).name if isinstance(value, str) and Path(value).is_absolute() else value
        for name, value in asdict(settings).items()
    }


def write_cloud(folder: Path, cloud: Cloud) -> None:
    colours = (cloud.colours * 255).round().byte()
    names, columns = (
        ["x", "y", "z", "nx", "ny", "nz", "red", "green", "blue"],
        [*cloud.points.T, *cloud.normals.T, *colours.T],
    )
    write_ply(folder / "sparse_pc.ply", dict(zip(names, columns, strict=True)))


def _unique_stems(photos: Sequence[Photo]) -> dict[int, str]:
    """File names that stay apart on file systems that ignore case, and that Windows allows."""
    stems: dict[int, str] = {}
    taken: set[str] = set()
    for view in sorted(range(len(photos)), key=lambda view: photos[view].name):
        path = PurePosixPath(photos[view].name)
        stem = wanted = re.sub(r'[\\/:*?"<>|\x00-\x1f]', "_", str(path.parent / path.stem)).lstrip(".")[-70:] or "photo"
        copies = 1
        while stem.casefold() in taken:
            stem = f"{wanted}_{(copies := copies + 1)}"
        taken.add(stem.casefold())
        stems[view] = stem
    return stems


def _save(image: Image.Image, path: Path) -> None:
    with atomic(path) as partial:
        image.save(partial, quality=97, subsampling=0, compress_level=3)
