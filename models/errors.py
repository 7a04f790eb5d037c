"""The errors that users are meant to read."""


class InputError(ValueError):
    """Something that the user gave cannot be used. The message names the place, the cause and the way out."""


class RunError(RuntimeError):
    """The input was good, but the work could not be finished: a worker died, a disk filled, or intervalq has a bug."""
