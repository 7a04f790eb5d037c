"""Problems from Gymnasium environments whose state can be set."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from intervalq.models.arrays import Floats
from intervalq.models.errors import InputError
from intervalq.models.nonlinear.finite import FiniteProblem
from intervalq.models.nonlinear.problems import BlackBox, Box, Limits


def from_gymnasium(
    environment: Any,
    *,
    discount: float,
    rewards: tuple[float, float],
    states: Limits | None = None,
    periodic: Sequence[str] = (),
    slopes: ArrayLike | None = None,
    attribute: str | None = None,
) -> BlackBox | FiniteProblem:
    """A problem that sets the environment's state, and then calls its `step`. Wrappers are bypassed.

    Learning refuses the problem if repeating an experiment gives another outcome.

    Parameters
    ----------
    rewards
        The least and the greatest reward of a step.
    states
        The name and the limits of each element of the internal state, which may differ from the observation. Leave it
        out for discrete observations and actions. That gives a finite problem, with one more state for "terminated".
    attribute
        Where the environment keeps its state: by default `state`, or `s` for a finite one.
    """
    from gymnasium import spaces

    inner = environment.unwrapped
    name = inner.spec.id if inner.spec else type(inner).__name__
    finite = isinstance(inner.observation_space, spaces.Discrete) and isinstance(inner.action_space, spaces.Discrete)
    held = attribute or ("s" if finite else "state")
    inner.reset(seed=0)
    if not hasattr(inner, held):
        raise InputError(
            f'{name} keeps no state in "{held}", so its state cannot be set. Name the `attribute` that does.'
        )

    if finite:
        ended = int(inner.observation_space.n)

        def move(state: int, action: int) -> tuple[int, float]:
            if state == ended:
                return ended, 0.0
            setattr(inner, held, state)
            _, reward, terminated, _, _ = inner.step(action + int(inner.action_space.start))
            return ended if terminated else int(getattr(inner, held)), reward

        with_zero = min(rewards[0], 0), max(rewards[1], 0)
        return FiniteProblem(name, ended + 1, int(inner.action_space.n), discount, move, with_zero)

    space = inner.action_space
    if not isinstance(space, spaces.Box) or len(space.shape) != 1:
        raise InputError(
            f"{name}: its actions are {space}. With continuous states, they must be a one-dimensional Box."
        )
    if states is None or np.shape(getattr(inner, held)) != (len(states),):
        count = np.size(getattr(inner, held))
        raise InputError(f'{name}: "{held}" holds {count} numbers. Give `states`, with a name and limits for each.')
    box = Box.of(states, periodic)

    def step(state: Floats, action: Floats) -> tuple[Floats, float]:
        setattr(inner, held, state.copy())
        _, reward, terminated, _, _ = inner.step(action)
        if terminated:
            raise InputError(
                f"{name} terminated from {box.place(state)}. Q* jumps where an episode ends, so it has no slope. "
                "Narrow `states`, or use an environment that runs for ever."
            )
        return np.array(getattr(inner, held), float), reward

    limits = {f"action_{k}": (float(space.low[k]), float(space.high[k])) for k in range(space.shape[0])}
    return BlackBox(name, box, Box.of(limits), discount, step, rewards, slopes)
