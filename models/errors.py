"""The errors that users are meant to read."""

import difflib


class InputError(ValueError):
    """Something that the user gave cannot be used. The message names the place, the cause and the way out."""


class RunError(RuntimeError):
    """The input was good, but the work could not be finished: a worker died, a disk filled, or intervalq has a bug."""


def suggest(name: str, valid: list[str]) -> str:
    """A sentence that offers the valid name nearest to `name`, or lists them where none is near."""
    folded = {choice.lower(): choice for choice in valid}
    nearest = difflib.get_close_matches(name.lower(), folded, n=1, cutoff=0.5)
    if nearest:
        return f'Did you mean "{folded[nearest[0]]}"?'
    return f"Use one of: {', '.join(valid[:20])}{', ...' if len(valid) > 20 else '.'}"
