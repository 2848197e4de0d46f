"""All that follows the network, on true geometry that is perturbed and put in VGGT's output form."""

import sys
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from huggingface_hub import PyTorchModelHubMixin
from safetensors.torch import save_file
from scipy.spatial.transform import Rotation

from geoid_core.errors import GeoidError
from geoid_core.imaging import resize, resize_nearest, size_of
from geoid_core.processing.capture.sources import read_capture
from geoid_core.processing.consensus.passes import Prediction, fuse
from geoid_core.processing.geometry import vggt
from geoid_core.processing.geometry.linked_views import link_views, vggt_estimates
from geoid_core.runtime.cache import Cache
from geoid_core.runtime.per_view import PerView
from geoid_core.settings import Settings
from tests.synthetic import arc, shoot, write_capture


class StandIn:
    """Each call has its own scale and takes its first camera for the world, as VGGT does."""

    def __init__(self, shots, degrees=0.0, fits=99):
        self.shots, self.degrees, self.fits, self.calls, self.rng = shots, degrees, fits, [], np.random.default_rng(0)

    def __call__(self, images):
        if len(images) > self.fits:
            raise torch.OutOfMemoryError
        height, width = images.shape[2:]
        assert height <= width == 518 and height % 14 == 0
        self.calls.append(len(images))
        scale, origin, poses, depths = self.rng.uniform(0.2, 2), None, [], torch.ones(len(images), height, width)
        confidence = torch.ones_like(depths)
        for image, depth, sureness in zip(images, depths, confidence, strict=True):
            rows, columns = ((image < 1).any(0).any(axis).nonzero()[:, 0] for axis in (1, 0))
            window = slice(rows[0], rows[-1] + 1), slice(columns[0], columns[-1] + 1)
            content = image[:, window[0], window[1]]
            shot = min(self.shots, key=lambda s: (resize(s.photo, (16, 16)) - resize(content, (16, 16))).abs().mean())
            origin = origin or shot.camera
            camera = shot.camera.resized(size_of(content)).seen_from(origin)
            error = Rotation.from_rotvec(self.rng.normal(0, self.degrees, 3), degrees=True)
            quat = (error * Rotation.from_matrix(camera.camera_from_world[:3, :3])).as_quat()
            fov = 2 * np.arctan([height / 2 / camera.fy, width / 2 / camera.fx]) * (1 + 0.04 * self.degrees)
            poses.append([*error.apply(camera.camera_from_world[:3, 3]) * scale, *quat * 1.3, *fov])
            truth = resize_nearest(shot.depth, size_of(content))
            depth[window] = torch.where(truth > 0, truth * (1 + self.rng.normal(0, 0.04 * self.degrees)), 9) * scale
            sureness[window] = 1 + (truth > 0) * (3 + torch.rand_like(truth))
        return {"pose_enc": torch.tensor([poses]), "depth": depths[None, ..., None], "depth_conf": confidence[None]}


def turn_errors(cameras, shots):
    """In degrees, of each camera relative to the first."""
    pairs = zip(cameras, shots, strict=True)
    errors = [c.seen_from(cameras[0]).seen_from(s.camera.seen_from(shots[0].camera)) for c, s in pairs]
    return np.degrees([Rotation.from_matrix(error.world_from_camera[:3, :3]).magnitude() for error in errors])


def test_chunks_of_mixed_photos_join_in_one_frame_after_running_out_of_memory(tmp_path):
    cameras = arc(13, 130)
    cameras[4] = replace(cameras[4], width=120, height=160, cx=60, cy=80)
    shots = [shoot(camera) for camera in cameras]
    photos = read_capture(write_capture(tmp_path, shots, cameras=False), Cache(tmp_path), 0).photos
    estimates = list(vggt.estimate(network := StandIn(shots, fits=7), photos, chunk=10))
    assert len(network.calls) > 2

    assert turn_errors([estimate.camera for estimate in estimates], shots).max() < 0.01
    first = estimates[0].camera
    scale = np.linalg.norm(estimates[1].camera.position - first.position) / np.linalg.norm(
        cameras[1].position - cameras[0].position
    )
    for (camera, raw), shot in zip(estimates, shots, strict=True):
        assert np.allclose(camera.intrinsics, shot.camera.intrinsics, atol=0.01)
        assert np.allclose(
            camera.seen_from(first).position / scale, shot.camera.seen_from(cameras[0]).position, atol=0.05
        )
        truth = resize_nearest(shot.depth, size_of(raw.depth))
        assert ((raw.depth / scale / truth - 1).abs() < 0.02)[truth > 0].float().mean() > 0.75
        assert raw.confidence[truth == 0].mean() < 0.01


@pytest.mark.parametrize("given", [False, True])
@pytest.mark.slow
def test_cameras_are_refined_or_kept_and_depth_fits_them(tmp_path, given):
    shots = [shoot(camera) for camera in arc(8, 72, size=(400, 300))]
    cache = Cache(tmp_path / "cache")
    capture = read_capture(write_capture(tmp_path, shots, cameras=given), cache, 0)
    scene = link_views(capture, StandIn(shots, degrees=0.5), Settings(), cache, torch.device("cpu"))
    shots = [shots[int(photo.name[:2])] for photo in scene.photos]
    assert turn_errors(scene.cameras, shots).max() < (1e-4 if given else 0.25)

    scale = np.linalg.norm(scene.cameras[0].position - scene.cameras[-1].position)
    scale /= np.linalg.norm(shots[0].camera.position - shots[-1].camera.position)
    assert not given or scale == pytest.approx(1)
    for view, shot in zip(scene.geometry, shots, strict=True):
        truth = resize_nearest(shot.depth, size_of(view.depth))
        assert ((view.depth / scale / truth - 1).abs() < 0.02)[truth > 0].float().mean() > 0.65

    stained = [shot.maps * (0.7 if view == 3 else 1) for view, shot in enumerate(shots)]
    fused = fuse(Prediction(scene, PerView(len(shots), stained.__getitem__)), cache).thumbnail(3)
    assert (fused - shots[3].maps)[:3, shots[3].depth > 0].abs().median() < 0.04


def test_a_field_of_view_of_zero_is_refused(capture):
    photos = read_capture(capture, Cache(capture), 0).photos
    with pytest.raises(GeoidError, match="no usable cameras"):
        next(vggt.estimate(lambda images: {"pose_enc": torch.zeros(1, len(images), 9)}, photos, 16))


def test_the_real_class_gives_the_form_we_read(monkeypatch):
    upstream = pytest.importorskip("vggt.models.vggt")
    aggregator = upstream.Aggregator
    monkeypatch.setattr(upstream, "Aggregator", lambda **options: aggregator(**options, patch_embed="conv"))
    monkeypatch.setattr(upstream, "TrackHead", lambda **_: None)
    output = vggt.as_network(upstream.VGGT(embed_dim=64), torch.device("cpu"))(torch.rand(3, 3, 56, 70))
    shapes = {key: tuple(value.shape) for key, value in output.items()}
    assert shapes == {"pose_enc": (1, 3, 9), "depth": (1, 3, 56, 70, 1), "depth_conf": (1, 3, 56, 70)}
    assert (output["depth_conf"] >= 1).all()


def test_chunks_follow_the_free_memory(monkeypatch):
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda device: (23 * 2**30, 24 * 2**30))
    assert 30 <= vggt.chunk_for(torch.device("cuda")) < 50


def test_a_run_that_broke_off_leaves_no_views_at_another_scale(capture, shots, tmp_path):
    cache, network = Cache(tmp_path / "cache"), StandIn(shots)
    arguments = Settings(vggt_chunk=6), cache, torch.device("cpu")
    photos = read_capture(capture / "images", cache, 0).photos

    def interrupted(images):
        if network.calls:
            raise KeyboardInterrupt
        return network(images)

    with pytest.raises(KeyboardInterrupt):
        vggt_estimates(interrupted, photos, *arguments)
    estimates = vggt_estimates(network, photos, *arguments)
    steps = np.linalg.norm(np.diff([estimate.camera.position for estimate in estimates], axis=0), axis=1)
    scales = steps / np.linalg.norm(np.diff([shot.camera.position for shot in shots], axis=0), axis=1)
    assert scales.max() < 1.05 * scales.min()


def test_portrait_photos_are_padded_to_the_width_that_it_was_trained_on(tmp_path):
    shots = [shoot(camera) for camera in arc(3, 30, size=(90, 160))]
    photos = read_capture(write_capture(tmp_path, shots, cameras=False), Cache(tmp_path), 0).photos
    for (camera, raw), shot in zip(vggt.estimate(StandIn(shots), photos, 16), shots, strict=True):
        assert np.allclose(camera.intrinsics, shot.camera.intrinsics, atol=0.01) and size_of(raw.depth) == (294, 518)


@pytest.mark.parametrize(("output", "value"), [("depth_conf", 1.0), ("depth", torch.nan)])
def test_one_useless_view_does_not_spoil_later_chunks(capture, shots, output, value):
    def network(images, real=StandIn(shots)):  # noqa: B008
        result = real(images)
        result[output][0, 0] = value
        return result

    photos = read_capture(capture / "images", Cache(capture), 0).photos
    cameras = [estimate.camera for estimate in vggt.estimate(network, photos, chunk=6)]
    assert np.isfinite([camera.world_from_camera for camera in cameras]).all()
    assert turn_errors(cameras, shots).max() < 0.01


def test_weights_of_another_model_are_refused(tmp_path, monkeypatch):
    class Upstream(torch.nn.Module, PyTorchModelHubMixin):
        def __init__(self):
            super().__init__()
            self.aggregator = torch.nn.Linear(2, 2)

    monkeypatch.setattr(vggt, "is_installed", lambda: True)
    monkeypatch.setitem(sys.modules, "vggt.models.vggt", SimpleNamespace(VGGT=Upstream))
    Upstream().save_pretrained(tmp_path)
    vggt.load(str(tmp_path), torch.device("cpu"))
    save_file({"encoder.weight": torch.zeros(2)}, tmp_path / "model.safetensors")
    with pytest.raises(GeoidError, match=r"could not be loaded.*Missing key"):
        vggt.load(str(tmp_path), torch.device("cpu"))
