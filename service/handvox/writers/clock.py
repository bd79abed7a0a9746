"""When each frame plays, in an animation or a video."""

from handvox.frames.frame import NOMINAL_INTERVAL_S
from handvox.frames.limits import LONGEST_STEP_S

_SHORTEST_STEP_S = 0.001


class Clock:
    """Seconds from the first frame, which always rise.

    A frame follows the last at the same pace if it has no timestamp, or one from another clock, as at the start of a
    second recording.
    """

    def __init__(self) -> None:
        self.step_s = NOMINAL_INTERVAL_S
        self._now_s = -self.step_s
        self._origin: float | None = None

    def tick(self, timestamp: float | None) -> float:
        if timestamp is not None and self._origin is not None:
            step_s = timestamp - self._origin - self._now_s
            self.step_s = step_s if _SHORTEST_STEP_S <= step_s < LONGEST_STEP_S else self.step_s
        self._now_s += self.step_s
        if timestamp is not None:
            self._origin = timestamp - self._now_s
        return self._now_s
