"""The prior that a target is in view at all."""

_AWAY = 0.1  # once it has left the frame, or after a cut to another scene


class Presence:
    """Falls when the target leaves or the scene changes, and recovers over a few frames in which it is found.

    Attributes:
        prior: The most that any candidate's prior can be.
        is_in_other_scene: Whether the picture has cut to a scene that never showed the target.
    """

    def __init__(self) -> None:
        self.prior = 1.0
        self.is_in_other_scene = False

    @property
    def is_away(self) -> bool:
        return self.prior <= _AWAY

    def note_scene(self, is_cut: bool, is_known: bool) -> None:
        """Takes in a frame after a cut. `is_known` says whether it looks like a scene that showed the target."""
        self.is_in_other_scene = not is_known
        if is_known:
            self.prior = 1
        elif is_cut:
            self.prior = _AWAY

    def note_found(self) -> None:
        self.prior = min(2 * self.prior, 1)
        if self.prior == 1:
            self.is_in_other_scene = False

    def note_missed(self, has_left: bool) -> None:
        """A target that is missed before its prior has recovered is away again."""
        if has_left or self.prior < 1:
            self.prior = _AWAY
