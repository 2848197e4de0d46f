"""Cameras and sparse tracks by pycolmap: from nothing, from exact cameras, or from rough ones."""

import copy
import math
import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F

from geoid_core.errors import GeoidError
from geoid_core.imaging import fitted_in, to_pil
from geoid_core.io import colmap_model
from geoid_core.io.lenses import Posed, load_pycolmap
from geoid_core.io.photos import Photo
from geoid_core.maths.camera import Camera
from geoid_core.maths.tracks import Tracks
from geoid_core.processing.capture.panoramas import panoramic_sizes
from geoid_core.processing.geometry.pairs import Pairs, pairs_by_appearance, pairs_by_pose, pairs_in_time
from geoid_core.runtime.devices import own_device
from geoid_core.runtime.files import atomic
from geoid_core.runtime.per_view import PerView
from geoid_core.runtime.progress import bar

LONG_SIDE, PANORAMA_SIDE = 1280, 2560
BENT = 0.06
"""A lens that pulls its corners in by this share may be a fisheye, which one radial term cannot follow."""
CLEARLY_BETTER = 0.9
RETRY_REACH = 10
RETRY_INLIERS = 15
"""Points that must agree on a camera at the second try. COLMAP asks for 30 at the first, and less exactly."""
ROOM_FOR_A_BATCH = 50 * 2**20
Placed = tuple[dict[int, Posed], Tracks]
"""Cameras by the index of their photo, and tracks that number the views in that order."""

_NO_TRACKS = Tracks(torch.zeros(0, 3).double(), torch.zeros(0).long(), torch.zeros(0).long(), torch.zeros(0, 2))


def reconstruct(photos: Sequence[Photo], folder: Path, seed: int) -> Placed:
    """Structure from motion. Photos outside the largest model get no camera."""
    panoramic = panoramic_sizes(photos)
    guesses = [replace(_guess_camera(photo), is_panoramic=photo.size in panoramic) for photo in photos]
    project = _Project(photos, guesses, folder, seed, exact=False)
    project.match(pairs_by_appearance(PerView(len(photos), project.descriptors, remembered=0)))
    options = project.mapper_options(min_model_size=3, max_num_models=5)
    with bar("Placing cameras", len(photos)) as advance:
        advance(2)  # the first pair
        models = project.colmap.incremental_mapping(
            project.database, project.images, folder / "models", options, next_image_callback=lambda: advance(1)
        )
    if not models:
        return {}, _NO_TRACKS
    model = max(models.values(), key=lambda model: model.num_reg_images())
    model = project.place_the_rest(model) if model.num_reg_images() < len(photos) else model
    return project.read(project.with_fisheyes(model))


def triangulate(photos: Sequence[Photo], cameras: Sequence[Camera], folder: Path, seed: int) -> Tracks:
    project = _Project(photos, cameras, folder, seed, exact=True)
    project.match(pairs_by_pose(cameras))
    return project.read(project.triangulate(project.model, slack=1))[1]


def refine(photos: Sequence[Photo], cameras: Sequence[Camera], folder: Path, seed: int) -> Placed:
    """Bundle adjustment of cameras that are right to a degree or two."""
    project = _Project(photos, cameras, folder, seed, exact=False)
    project.match(pairs_by_pose(cameras, each=12))
    model = project.model
    for slack in (8, 3, 1):
        model = project.triangulate(model, slack)
        if model.num_points3D() >= 20 * len(photos):
            project.adjust(model)
    return project.read(model)


class _Project:
    """A COLMAP database of the photos' features. COLMAP skips what an interrupted run left in it."""

    def __init__(
        self, photos: Sequence[Photo], cameras: Sequence[Camera], folder: Path, seed: int, *, exact: bool
    ) -> None:
        self.colmap = load_pycolmap()
        self.colmap.set_random_seed(seed)
        # Left to itself, the CUDA build asks for a GPU even where there is none.
        self.device = getattr(self.colmap.Device, own_device().type if self.colmap.has_cuda else "cpu")
        self.threads = min(torch.get_num_threads(), 8)  # each needs about half a gigabyte
        self.photos, self.folder, self.seed = photos, folder, seed
        self.database, self.images = folder / "database.db", folder / "images"
        self.names = [f"{view:05}.png" for view in range(len(photos))]
        self.sides = [PANORAMA_SIDE if camera.is_panoramic else LONG_SIDE for camera in cameras]
        self.model = self._posed_model(cameras, exact)
        if not self.database.exists():
            self._create_database()
        self._extract_features()

    def descriptors(self, view: int) -> torch.Tensor:
        with self.colmap.Database.open(self.database) as database:
            return F.normalize(torch.tensor(database.read_descriptors(view + 1).data).float().reshape(-1, 128))

    def match(self, pairs: Pairs, *, lenient: bool = False) -> None:
        listing = self.folder / "pairs.txt"
        verification = self.colmap.TwoViewGeometryOptions()
        verification.ransac.random_seed = self.seed
        matching = self.colmap.FeatureMatchingOptions(num_threads=self.threads)
        if lenient:
            matching.guided_matching = True
            matching.sift.max_ratio = 0.9
            verification.ransac.min_inlier_ratio = 0.1
        pairing = self.colmap.ImportedPairingOptions(match_list_path=listing)
        with bar("Matching photos", len(pairs)) as advance:
            for start in range(0, len(pairs), 16 * self.threads):
                self._check_room()
                batch = pairs[start : start + 16 * self.threads]
                listing.write_text("".join(f"{self.names[a]} {self.names[b]}\n" for a, b in batch))
                self.colmap.match_image_pairs(
                    self.database,
                    matching_options=matching,
                    pairing_options=pairing,
                    verification_options=verification,
                    device=self.device,
                )
                advance(len(batch))

    def place_the_rest(self, model: Any) -> Any:
        """A second try for the photos that are left out: more partners, guided matching, and fewer points asked for."""
        placed = {image_id - 1 for image_id in model.reg_image_ids()}
        rest = [view for view in range(len(self.photos)) if view not in placed]
        pairs = pairs_in_time(rest, len(self.photos), RETRY_REACH)
        with self.colmap.Database.open(self.database) as database:
            for a, b in pairs:
                database.delete_matches(a + 1, b + 1)
                database.delete_two_view_geometry(a + 1, b + 1)
        self.match(pairs, lenient=True)
        options = self.mapper_options(min_num_matches=RETRY_INLIERS, fix_existing_frames=True, multiple_models=False)
        options.mapper.abs_pose_min_num_inliers = RETRY_INLIERS
        options.mapper.abs_pose_min_inlier_ratio = 0.15
        options.mapper.abs_pose_max_error = 4
        options.triangulation.ignore_two_view_tracks = False
        (start := self.folder / "first").mkdir(exist_ok=True)
        model.write(start)
        models = self.colmap.incremental_mapping(self.database, self.images, self.folder / "second", options, start)
        return max([model, *models.values()], key=lambda each: each.num_reg_images())

    def with_fisheyes(self, model: Any) -> Any:
        """The model with its most bent lenses made fisheyes, if they fit better so."""
        bent = copy.deepcopy(model)
        for camera in bent.cameras.values():
            if camera.model.name == "SIMPLE_RADIAL":
                focal, cx, cy, k = camera.params
                if -k * (cx**2 + cy**2) / focal**2 > BENT:
                    # The angle is r − r³/3 + …, so these terms give the same curve near the middle.
                    camera.model, camera.params = "RADIAL_FISHEYE", [focal, cx, cy, k + 1 / 3, 0]
        if not any(camera.model.name == "RADIAL_FISHEYE" for camera in bent.cameras.values()):
            return model
        for each in (plain := copy.deepcopy(model), bent):
            self.adjust(each)
            each.update_point_3d_errors()
        fits_better = bent.compute_mean_reprojection_error() < CLEARLY_BETTER * plain.compute_mean_reprojection_error()
        return bent if fits_better else model

    def adjust(self, model: Any) -> None:
        options = self.colmap.BundleAdjustmentOptions(print_summary=False)
        options.ceres.loss_function_type = self.colmap.LossFunctionType.CAUCHY
        # Not `bundle_adjustment`, which turns COLMAP's log back on.
        config = self.colmap.BundleAdjustmentConfig()
        for image_id in model.reg_image_ids():
            config.add_image(image_id)
        config.fix_gauge(self.colmap.BundleAdjustmentGauge.TWO_CAMS_FROM_WORLD)
        self.colmap.ObservationManager(model).filter_observations_with_negative_depth()
        self.colmap.create_default_bundle_adjuster(options, config, model).solve()

    def mapper_options(self, **more: Any) -> Any:
        # One thread, because sums taken in another order would give other cameras on every run.
        return self.colmap.IncrementalPipelineOptions(
            random_seed=self.seed, num_threads=1, extract_colors=False, **more
        )

    def triangulate(self, model: Any, slack: float) -> Any:
        """`slack` multiplies the errors that COLMAP accepts."""
        options = self.mapper_options()
        options.mapper.filter_max_reproj_error *= slack
        options.triangulation.merge_max_reproj_error *= slack
        options.triangulation.complete_max_reproj_error *= slack
        options.triangulation.create_max_angle_error *= math.sqrt(slack)
        options.triangulation.continue_max_angle_error *= math.sqrt(slack)
        options.triangulation.ignore_two_view_tracks = False
        (output := self.folder / "models").mkdir(exist_ok=True)
        return self.colmap.triangulate_points(model, self.database, self.images, output, options=options)

    def read(self, model: Any) -> Placed:
        cameras, tracks = colmap_model.read(model)
        views = map(self.names.index, cameras)
        poses = zip(views, cameras.values(), strict=True)
        return {view: Posed(camera.resized(self.photos[view].size), lens) for view, (camera, lens) in poses}, tracks

    def _check_room(self) -> None:
        """A write that fails in one of COLMAP's threads aborts the process, with no word of the cause."""
        if shutil.disk_usage(self.folder).free < ROOM_FOR_A_BATCH:
            raise GeoidError(
                f"The disk that holds {self.folder} is full. Make room, and the same command will go on from here."
            )

    def _posed_model(self, cameras: Sequence[Camera], exact: bool) -> Any:
        model = self.colmap.Reconstruction()
        lenses = [view if exact else (photo.size, photo.lens) for view, photo in enumerate(self.photos)]
        for view, (photo, camera) in enumerate(zip(self.photos, cameras, strict=True)):
            camera_id = lenses.index(lenses[view]) + 1
            if not model.exists_camera(camera_id):
                alike = [other for other, lens in zip(cameras, lenses, strict=True) if lens == lenses[view]]
                typical = sorted(alike, key=lambda other: other.fx)[len(alike) // 2]
                lens = colmap_model.to_colmap(
                    typical.resized(fitted_in(photo.size, self.sides[view])), camera_id, exact=exact
                )
                lens.has_prior_focal_length = exact or camera.is_panoramic or photo.focal_35mm is not None
                model.add_camera_with_trivial_rig(lens)
            image = self.colmap.Image(name=self.names[view], camera_id=camera_id, image_id=view + 1)
            model.add_image_with_trivial_frame(image, self.colmap.Rigid3d(camera.camera_from_world[:3]))
        return model

    def _create_database(self) -> None:
        with atomic(self.database) as partial, self.colmap.Database.open(partial) as database:
            for camera_id, camera in self.model.cameras.items():
                database.write_camera(camera, True)
                database.write_rig(self.model.rigs[camera_id], True)
            for image_id, image in self.model.images.items():
                database.write_frame(self.model.frames[image_id], True)
                database.write_image(image, True)

    def _extract_features(self) -> None:
        masks = self.folder / "masks"
        masked = any(photo.masked for photo in self.photos)
        reader = self.colmap.ImageReaderOptions(mask_path=masks if masked else "")
        extraction = self.colmap.FeatureExtractionOptions(num_threads=self.threads)
        extraction.sift.max_num_features = 4096
        self.images.mkdir(exist_ok=True)
        masks.mkdir(exist_ok=True)
        with self.colmap.Database.open(self.database) as database:
            views = [view for view in range(len(self.photos)) if not database.exists_descriptors(view + 1)]
        with bar("Finding features", len(views)) as advance:
            for start in range(0, len(views), 2 * self.threads):
                self._check_room()
                batch = {self.names[view]: view for view in views[start : start + 2 * self.threads]}
                for name, view in batch.items():
                    photo = self.photos[view]
                    image = photo.image(self.sides[view]).convert("L")
                    image.save(self.images / name, compress_level=1)
                    if masked:
                        to_pil(photo.mask(image.size)[None].float()).save(masks / f"{name}.png")
                self.colmap.extract_features(
                    self.database,
                    self.images,
                    list(batch),
                    reader_options=reader,
                    extraction_options=extraction,
                    device=self.device,
                )
                advance(len(batch))


def _guess_camera(photo: Photo) -> Camera:
    """A 35 mm equivalent focal length refers to the film's 43.27 mm diagonal; 1.2 × the long side is COLMAP's guess."""
    focal = photo.focal_35mm / 43.27 * math.hypot(*photo.size) if photo.focal_35mm else 1.2 * max(photo.size)
    return Camera(*photo.size, focal, focal, photo.size[0] / 2, photo.size[1] / 2)
