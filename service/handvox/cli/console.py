"""Messages for the person at the terminal. Results go to standard output, and these to standard error."""

import sys


def tell(message: str) -> None:
    """Control characters in a file's name are shown, not obeyed."""
    print("".join(c if c.isprintable() else repr(c)[1:-1] for c in message), file=sys.stderr, flush=True)


def complain(message: str) -> None:
    tell(f"handvox: {message}")
