"""Two model-predictive controllers for a linear problem, as peers of the policy. Both end on the LQR cost."""

import warnings
from collections.abc import Callable

import numpy as np

from intervalq.models.arrays import Floats
from intervalq.models.problem import LinearProblem
from intervalq.models.regulator import regulator


def daqp_mpc(problem: LinearProblem, horizon: int, warm: bool = True) -> Callable[[Floats], Floats]:
    """A condensed QP in the departures from the LQR law. DAQP keeps its workspace, and if `warm` its working set."""
    import daqp

    (n, m), g = problem.B.shape, problem.discount
    law, size = regulator(problem.A, problem.B, problem.weight, g), problem.high - problem.low
    state, rows = np.eye(n, n + m * horizon), []
    for k in range(horizon):
        action = law.K @ state + np.eye(m, n + m * horizon, n + m * k)
        state = problem.A @ state + problem.B @ action
        rows.append(np.vstack([state, action]) / size[:, None])
    free, forced = (part.copy() for part in np.hsplit(np.vstack(rows), [n]))
    low, high = np.tile(problem.low / size, horizon), np.tile(problem.high / size, horizon)
    model = daqp.Model()
    model.setup(
        np.kron(np.diag(g ** np.arange(horizon)), law.root.T @ law.root), np.zeros(m * horizon), forced, high, low
    )

    fresh = {} if warm else {"sense": np.zeros(len(low), np.intc)}

    def act(x: Floats) -> Floats:
        known = free @ x
        model.update(bupper=high - known, blower=low - known, **fresh)
        return law.K @ x + model.solve()[0][:m]

    return act


def do_mpc_mpc(problem: LinearProblem, horizon: int) -> Callable[[Floats], Floats]:
    """do-mpc with its default solver, IPOPT, which it starts from the last solution. It has no discount."""
    with warnings.catch_warnings(action="ignore"):
        import casadi
        import do_mpc

    (n, m), model = problem.B.shape, do_mpc.model.Model("discrete")
    x, u = model.set_variable("_x", "x", (n, 1)), model.set_variable("_u", "u", (m, 1))
    model.set_rhs("x", casadi.DM(problem.A) @ x + casadi.DM(problem.B) @ u)
    model.setup()
    mpc = do_mpc.controller.MPC(model)
    mpc.settings.n_horizon, mpc.settings.t_step = horizon, problem.dt
    mpc.settings.supress_ipopt_output()
    P = regulator(problem.A, problem.B, problem.weight, 1.0).P
    mpc.set_objective(
        mterm=x.T @ casadi.DM(P) @ x, lterm=casadi.dot(casadi.DM(problem.weight), casadi.vertcat(x, u) ** 2)
    )
    mpc.set_rterm(u=0)
    for kind, name, signals in ("_x", "x", problem.states), ("_u", "u", problem.actions):
        mpc.bounds["lower", kind, name], mpc.bounds["upper", kind, name] = signals.low, signals.high
    with warnings.catch_warnings(action="ignore"):  # do-mpc calls NumPy on CasADi's arrays, which is deprecated.
        mpc.setup()
    mpc.set_initial_guess()
    return lambda state: mpc.make_step(state[:, None]).ravel()
