"""SAM 2.1 (Ravi et al. 2024), which outlines what a click or a rectangle points at."""

import os
from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple, Protocol

import torch
from jaxtyping import Float
from torch import Tensor

from geoid_core.errors import WeightsUnavailable
from geoid_core.imaging import Planes, Rgb, resize, size_of
from geoid_core.maths.constants import constant
from geoid_core.runtime.progress import say

HUB_ID = "facebook/sam2.1-hiera-tiny"
CPU_SIDE, GPU_SIDE = 512, 1024
"""It was trained at 1,024. At half that it is five times as fast, and we zoom in on the object anyway."""
MEAN, DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)

Uv = tuple[float, float]


class Prompt(NamedTuple):
    """Places are from 0 to 1, from the top-left corner."""

    on: Sequence[Uv] = ()
    off: Sequence[Uv] = ()
    box: tuple[Uv, Uv] | None = None


class Proposals(NamedTuple):
    masks: Planes
    """A part, a larger part and the whole, in any order, from 0 to 1."""
    scores: Float[Tensor, "masks"]


class Segmenter(Protocol):
    def __call__(self, picture: Rgb, prompt: Prompt) -> Proposals: ...


class Sam:
    def __init__(self, model: Any, side: int) -> None:
        self._model, self._side = model, side

    @torch.no_grad()
    def __call__(self, picture: Rgb, prompt: Prompt) -> Proposals:
        mean, deviation = (constant(values, picture)[:, None, None] for values in (MEAN, DEVIATION))
        inputs = {"pixel_values": ((resize(picture, (self._side,) * 2) - mean) / deviation)[None]}
        if points := [*prompt.on, *prompt.off]:
            inputs["input_points"] = self._side * picture.new_tensor([[points]])
            inputs["input_labels"] = picture.new_tensor([[[1] * len(prompt.on) + [0] * len(prompt.off)]]).long()
        if prompt.box:
            inputs["input_boxes"] = self._side * picture.new_tensor(prompt.box).view(1, 1, 4)
        outputs = self._model(**inputs, multimask_output=True)
        return Proposals(resize(outputs.pred_masks[0, 0], size_of(picture)).sigmoid(), outputs.iou_scores[0, 0])


def weights_name() -> str:
    return os.environ.get("GEOID_SAM_WEIGHTS") or HUB_ID


def needs_downloading() -> bool:
    from huggingface_hub import try_to_load_from_cache

    return weights_name() == HUB_ID and not isinstance(try_to_load_from_cache(HUB_ID, "model.safetensors"), str)


DOWNLOAD_NOTICE = f"Downloading SAM 2.1 ({HUB_ID}, 156 MB, Apache-2.0), which selects objects. This happens once."


@cache
def load_sam(device: torch.device) -> Sam:
    from transformers import Sam2Config, Sam2Model
    from transformers.utils import logging

    if is_new := needs_downloading():
        say(DOWNLOAD_NOTICE)
    side, verbosity = GPU_SIDE if device.type == "cuda" else CPU_SIDE, logging.get_verbosity()
    logging.set_verbosity_error()  # the checkpoint also holds the video model, whose unused weights would be listed
    shows_bars = logging.is_progress_bar_enabled()
    if not is_new:
        logging.disable_progress_bar()
    try:
        config = Sam2Config.from_pretrained(weights_name(), local_files_only=not is_new)
        config.prompt_encoder_config.image_size = side
        config.vision_config.backbone_feature_sizes = [[side // stride] * 2 for stride in (4, 8, 16)]
        model = Sam2Model.from_pretrained(weights_name(), config=config, local_files_only=not is_new)
    except OSError as error:
        raise WeightsUnavailable(
            f"The weights for selecting objects, {weights_name()}, could not be loaded. Go online, or set "
            "GEOID_SAM_WEIGHTS to a folder that holds them. The other tools and all saved edits work without them."
        ) from error
    finally:
        logging.set_verbosity(verbosity)
        if shows_bars:
            logging.enable_progress_bar()
    return Sam(model.to(device).eval(), side)
