"""What can be worked out about a trained scene, each thing when it is first asked for."""

from functools import cached_property

from geoid_core.scene.extent import subject_distance
from geoid_core.scene.ground import Ground, find_ground
from geoid_core.scene.scene import Scene
from geoid_core.scene.sightings import Sightings, sightings_of
from geoid_core.scene.surroundings import Roles, roles_of


class Survey:
    def __init__(self, scene: Scene) -> None:
        self.scene = scene

    @cached_property
    def subject_distance(self) -> float:
        return subject_distance(self.scene.gaussians, self.scene.cameras)

    @cached_property
    def sightings(self) -> Sightings:
        return sightings_of(self.scene.gaussians, self.scene.cameras)

    @cached_property
    def roles(self) -> Roles:
        return roles_of(self.scene.gaussians, self.scene.cameras, self.sightings, self.subject_distance)

    @cached_property
    def ground(self) -> Ground | None:
        return find_ground(self.scene.gaussians.means, self.sightings)
