"""Whole scenes: a camera, up to two hands, their person, and what is around them."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator

from handvox.frames.pinhole import Pinhole
from handvox.hand.model import PosedHand
from handvox.numerics.arrays import Floats, unit
from handvox.numerics.geometry import axes_from
from handvox_models.synthesis import props
from handvox_models.synthesis.backdrops import Backdrop
from handvox_models.synthesis.meshes import BALL, BOX, CYLINDER, Mesh
from handvox_models.synthesis.people import MIRROR_X, Person, random_person
from handvox_models.synthesis.poses import grasp_angles, random_angles, resting_angles

# Width, height, and the range of focal lengths that sensors of that size have.
_CAMERAS = [
    (640, 480, 380, 640), (640, 480, 460, 630), (512, 424, 350, 380), (320, 240, 210, 300), (256, 192, 185, 225),
    (848, 480, 410, 640), (1280, 720, 630, 930), (640, 576, 490, 520), (512, 512, 200, 260), (1920, 1080, 900, 1400),
]  # fmt: skip


@dataclass(frozen=True, eq=False)
class Scene:
    """Everything is in the camera's space."""

    pinhole: Pinhole
    width: int
    height: int
    hands: list[PosedHand]
    meshes: list[Mesh]
    at_table: bool = False
    rimmed: bool = False  # its sensor loses a wide rim around every edge
    backdrop: Backdrop | None = None
    focus_m: Floats | None = None  # the point that it was built around

    def mirrored(self) -> "Scene":
        hands = [replace(h, palm_axes=MIRROR_X @ h.palm_axes, wrist_m=MIRROR_X @ h.wrist_m) for h in self.hands]
        flip = np.diag(MIRROR_X).astype(np.float32)
        meshes = [Mesh(mesh.vertices_m * flip, mesh.faces, mesh.label, not mesh.mirrored) for mesh in self.meshes]
        pinhole = replace(self.pinhole, cx=self.width - 1 - self.pinhole.cx)
        backdrop, focus_m = (
            self.backdrop and self.backdrop.mirrored(),
            None if self.focus_m is None else self.focus_m * flip,
        )
        return replace(self, pinhole=pinhole, hands=hands, meshes=meshes, backdrop=backdrop, focus_m=focus_m)


@dataclass(frozen=True, eq=False)
class Framing:
    """A camera, and the point in its view around which a scene is built."""

    pinhole: Pinhole
    width: int
    height: int
    centre_m: Floats

    @property
    def half_view(self) -> Floats:
        """The view's x and y at z = 1."""
        return np.array([self.width / (2 * self.pinhole.fx), self.height / (2 * self.pinhole.fx)])

    def scene(self, rng: Generator, person: Person | None, things: list[Mesh], *, at_table: bool = False) -> Scene:
        """Mirrored half the time, since a scene is built around a right hand."""
        hands, meshes = (person.hands, person.meshes + things) if person else ([], things)
        scene = Scene(self.pinhole, self.width, self.height, hands, meshes, at_table, focus_m=self.centre_m)
        return scene.mirrored() if rng.random() < 0.5 else scene


def _random_camera(rng: Generator) -> Framing:
    width, height, shortest, longest = _CAMERAS[rng.integers(len(_CAMERAS))]
    focal = rng.uniform(shortest, longest)
    pinhole = Pinhole(focal, focal, rng.normal(width / 2, width / 80), rng.normal(height / 2, height / 80))
    return Framing(pinhole, width, height, np.zeros(3))


def _centred(rng: Generator, framing: Framing, z_m: float, *, inside: bool = False) -> Framing:
    """Unless it must be `inside`, a hand at the centre may be cut by the picture's edge."""
    half_view = framing.half_view
    reach = half_view * 0.95 if rng.random() < 0.3 and not inside else np.maximum(half_view * 0.9 - 0.1 / z_m, 0)
    return replace(framing, centre_m=np.append(rng.uniform(-reach, reach), 1) * z_m)


def random_framing(rng: Generator, z_m: float) -> Framing:
    """The centre is `z_m` away, or as far as the camera still resolves a hand. One in 16 is on the picture's edge."""
    framing = _random_camera(rng)
    framing = _centred(rng, framing, min(z_m, framing.pinhole.fx / 280))
    if rng.random() < 1 / 16:
        axis = rng.integers(2)
        framing.centre_m[axis] = rng.choice([-1, 1]) * (
            framing.half_view[axis] * framing.centre_m[2] - rng.uniform(-0.01, 0.04)
        )
    return framing


def random_scene(
    rng: Generator,
    *,
    hands: bool = True,
    in_the_air: bool = False,
    holding: float = 0.13,
    lying: float = 0.17,
    bare: bool = False,
) -> Scene:
    """A scene around its first hand, or one with no hand. `in_the_air` gives one hand in view that touches nothing.

    `lying` is the share of hands that are at a table, and `holding` the share of the others that hold something.
    A `bare` scene has no room, and no table under its centre.
    """
    framing = _random_camera(rng)
    focal = framing.pinhole.fx
    z_m = min(np.exp(rng.normal(np.log(0.58), 0.45)), focal / rng.uniform(220, 320), rng.uniform(1.2, 1.6))
    z_m = max(z_m, rng.uniform(0.15, 0.28))
    at_table = not (in_the_air or bare) and rng.random() < (lying if hands else 0.4)
    if at_table:
        z_m = min(max(z_m, rng.uniform(0.3, 0.95)), focal / 240)
    framing = _centred(rng, framing, z_m, inside=in_the_air)
    centre_m = framing.centre_m
    pitch = rng.uniform(0.3, 1.5) if rng.random() < 0.3 else rng.normal(0, 0.2)
    down = unit(np.array([rng.normal(0, 0.08 if rng.random() < 0.85 else 1.5), np.cos(pitch), np.sin(pitch)]))

    person = random_person(rng)
    if at_table:
        down = unit(unit(centre_m) + np.tan(1.2 * rng.random() ** 0.7) * unit(rng.normal((0, 1, 0), (0.6, 0.6, 0))))
        things = _lay_table(rng, person, centre_m, -down, hands)
    elif hands:
        things = _surround_hand(rng, person, centre_m, down, in_the_air, holding)
    else:
        things = _fill_without_hand(rng, person, centre_m, down)
    if rng.random() < 0.8 and not bare:
        things += props.room(rng, down, z_m + (0.25 if hands or at_table else 0), framing.half_view)
    return framing.scene(rng, person, things, at_table=at_table)


def _palm_axes(rng: Generator, ray: Floats, view: str) -> Floats:
    if view == "facing":
        return axes_from(rng.normal((0, -1, -0.15), (0.4, 0.2, 0.35)), rng.normal(-ray, 0.45))
    if view == "first person":
        return axes_from(rng.normal((-0.25, -0.7, 0.6), 0.3), rng.normal((-0.3, 0.6, 0.5), 0.65))
    if view == "flat on":
        return axes_from(unit(rng.normal(size=3) * (1, 1, 0.4)), rng.normal(ray * rng.choice([-1, 1]), 0.4))
    return axes_from(rng.normal(size=3), rng.normal(size=3))


def _surround_hand(
    rng: Generator, person: Person, centre_m: Floats, down: Floats, in_the_air: bool, holding: float
) -> list[Mesh]:
    """Add a right hand and the rest of its person; return what it holds and what it rests on."""
    ray = unit(centre_m)
    view = ("facing", "first person", "flat on", "any")[int(np.searchsorted((0.34, 0.47, 0.67), rng.random()))]
    palm_axes = _palm_axes(rng, ray, view)
    while (palm_axes[:, 1] @ ray) * 0.3 > centre_m[2] - 0.05 and view != "first person":  # the arm would hit the lens
        palm_axes = _palm_axes(rng, ray, "any")

    things = []
    if rng.random() < holding and not in_the_air:
        radius_m, axis = rng.uniform(0.012, 0.045), unit(rng.normal((1, 0.25, 0), 0.2))
        held_m = np.array([0, rng.uniform(0.075, 0.115), radius_m + rng.uniform(0.018, 0.035)])
        elbow_m = person.add_hand(grasp_angles(rng, held_m, axis, radius_m), palm_axes, centre_m)
        size, length_m = person.scales[0, 1], rng.uniform(0.035, 0.11)
        solid, girth = ((CYLINDER, 1.0), (CYLINDER, 1.0), (BOX, 0.8), (BALL, 1.1))[rng.integers(4)]
        axes = axes_from(axis, rng.normal(size=3)) * (radius_m * girth, length_m, radius_m * girth)
        held_m = held_m + axis * length_m * rng.uniform(-0.6, 0.6)
        things.append(solid.moved(palm_axes @ axes * size, person.hands[0].wrist_m + palm_axes @ held_m * size))
    else:
        elbow_m = person.add_hand(random_angles(rng), palm_axes, centre_m)

    if rng.random() < 0.22 and not in_the_air:
        things += _support(rng, person, things, down)
    second_hand = rng.random() < 0.25 and not in_the_air
    if view != "first person" and rng.random() < 0.7:
        person.attach_to_body(elbow_m, down, second_hand=second_hand)
        return things
    person.add_upper_arm(elbow_m, elbow_m + unit(rng.normal(unit(elbow_m - centre_m), 0.4)) * 0.3)
    other_m = centre_m + rng.normal((-0.2, 0, 0), (0.08, 0.06, 0.05))
    if second_hand and person.has_room_for(other_m) and not things:
        other_axes = MIRROR_X @ _palm_axes(rng, MIRROR_X @ ray, view)
        elbow_m = person.add_hand(random_angles(rng), other_axes, other_m)
        person.add_upper_arm(elbow_m, elbow_m + unit(rng.normal(unit(elbow_m - other_m), 0.4)) * 0.3)
    return things


def _support(rng: Generator, person: Person, held: list[Mesh], down: Floats) -> list[Mesh]:
    """A table or wall that the hand touches or hovers over, seen from the hand's side of it."""
    hand = person.hands[0]
    centre_m = hand.joints_m.mean(0)
    flat = hand.palm_axes[:, 2] * -np.sign(hand.palm_axes[:, 2] @ centre_m)
    up = unit(rng.normal(flat, 0.18)) if rng.random() < 0.6 else -down
    if up @ unit(centre_m) > -0.2:
        up = unit(rng.normal(-unit(centre_m), 0.35))
    touching_m = np.concatenate([person.meshes[0].vertices_m[::8], *(mesh.vertices_m for mesh in held)])
    forearm_m = person.meshes[1].vertices_m[-200::8]
    lowest_m = min((touching_m @ up).min(), (forearm_m @ up).min() + 0.03) - (rng.random() < 0.6) * rng.exponential(
        0.04
    )
    if lowest_m > -0.08:
        return []
    return props.table(rng, centre_m + up * (lowest_m - centre_m @ up), up, np.vstack([hand.joints_m, forearm_m]))


def _lay_table(rng: Generator, person: Person, centre_m: Floats, up: Floats, hands: bool) -> list[Mesh]:
    """A table or wall, with hands that mostly lie on it or reach over it palm down."""
    if not hands:
        return [mesh for _ in range(rng.integers(1, 3)) for mesh in props.table(rng, centre_m, up, np.zeros((1, 3)))]
    ahead = axes_from(up, rng.normal(size=3))[:, 2]
    across, lying = np.cross(ahead, up), rng.random() < 0.35
    looseness = rng.uniform(0.1, 0.35) if lying else rng.uniform(0.3, 1.2)
    for mirror in (np.eye(3), MIRROR_X)[: 1 + (rng.random() < 0.2)]:
        facing = (-up, up, -across)[int(np.searchsorted((0.9, 1) if lying else (0.75, 0.83), rng.random()))]
        palm_axes = axes_from(rng.normal(ahead, 0.18 * looseness), rng.normal(facing, 0.35 * looseness))
        place_m = centre_m - across * rng.uniform(0.12, 0.35) * len(person.hands)
        angles = resting_angles(rng, looseness * rng.random()) if lying or rng.random() < 0.6 else random_angles(rng)
        elbow_m = person.add_hand(angles, palm_axes @ mirror, place_m)
        if len(person.hands) == 1 and rng.random() < 0.25:
            person.attach_to_body(elbow_m, -up, second_hand=False)
            break
        person.add_upper_arm(elbow_m, elbow_m + unit(rng.normal(up * 0.7 - ahead, 0.3)) * 0.3)
    heights_m = np.sort(person.meshes[0].vertices_m[::4] @ up)
    # Flesh flattens under a lying hand, and its thumb gives way.
    lowest_m = heights_m[rng.integers(10, 70)] if lying else heights_m[0] - max(rng.uniform(-0.03, 0.11), 0)
    return props.table(rng, centre_m + up * (lowest_m - centre_m @ up), up, person.hands[0].joints_m)


def _fill_without_hand(rng: Generator, person: Person, centre_m: Floats, down: Floats) -> list[Mesh]:
    kind = rng.random()
    if kind < 0.35:
        axes = axes_from(rng.normal(down, 0.15), rng.normal(unit(centre_m), 0.6))
        origin_m = centre_m + axes @ np.array([0, rng.uniform(-0.1, 0.3) if kind < 0.28 else -1.3, 0.2])
        person.add_body(axes, origin_m)
        for side in (-1, 1):
            shoulder_m = origin_m + axes[:, 0] * side * 0.18
            person.add_upper_arm(shoulder_m + axes @ rng.normal((side * 0.06, 0.3, 0), 0.05), shoulder_m)
        return []
    pile = [m for _ in range(5) for m in props.thing(rng, rng.normal(centre_m, 0.1), -down, rng.uniform(0.03, 0.14))]
    bed = props.heap(rng, centre_m + down * 0.12 + (0, 0, 0.15), axes_from(down, centre_m) * (0.5, 0.13, 0.3))
    return [*pile, bed] if kind < 0.7 else pile
