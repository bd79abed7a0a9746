"""A result in a line that a person can read."""

from handvox.cli.console import printable
from handvox.result import Hand, Result


def _described(hand: Hand, space: str) -> str:
    parts = [f"{hand.side} hand" + ("" if hand.id is None else f" #{hand.id}"), f"score {hand.score:.2f}"]
    if space == "wrist":
        parts.append("wrist at pixel ({:.0f}, {:.0f})".format(*hand.pixels[0]))
    else:
        parts.append("wrist at ({:.3f}, {:.3f}, {:.3f}) m".format(*hand.joints[0]))
    if hand.gestures:
        parts.append(f"pinch {hand.gestures.pinch_strength:.2f}, grab {hand.gestures.grab_strength:.2f}")
    return ", ".join(parts)


def print_summary(result: Result) -> None:
    """A refused frame has had its line, on standard error."""
    if not result.error:
        found = "; ".join(_described(hand, result.space) for hand in result.hands) or f"no hand: {result.reason}"
        print(printable(f"{result.source or f'frame {result.frame}'}: {found}"), flush=True)
