"""How far an estimate is from each stored model.

With the estimate's covariance P, the bank's tolerance S and a model's spread s along its severity, the distance is
d'(P + S + ss')^-1 d + log det(P + S + ss'), less the part that all models share. It is minus twice the log-likelihood.
"""

import math

import numpy as np

from intervalq.models.arrays import Floats
from intervalq.models.kernels import kernel


@kernel(fastmath=True)
def whitener(P: Floats, first: int, tolerance: Floats, W: Floats) -> None:
    """Write the lower triangular W with W'W = (P + S)^-1, for the block of `P` that starts at `first`."""
    n = len(tolerance)
    L = np.zeros((n, n))
    for i in range(n):
        for j in range(i + 1):
            rest = P[first + i, first + j] + (tolerance[i] ** 2 if i == j else 0.0)
            for k in range(j):
                rest -= L[i, k] * L[j, k]
            L[i, j] = math.sqrt(max(rest, tolerance[i] ** 2)) if i == j else rest / L[j, j]
        for j in range(n):
            W[i, j] = 1.0 if i == j else 0.0
        for k in range(i):
            for j in range(k + 1):
                W[i, j] -= L[i, k] * W[k, j]
        for j in range(i + 1):
            W[i, j] /= L[i, i]


@kernel(fastmath=True)
def distances(W: Floats, estimate: Floats, signatures: Floats, spreads: Floats, out: Floats) -> None:
    """Write each model's distance to `out[0]`, and its squared misfit to `out[1]`. Models are columns here."""
    models = signatures.shape[1]
    off, along = np.empty(models), np.empty(models)
    off_off, off_along, along_along = np.zeros(models), np.zeros(models), np.ones(models)
    for i in range(len(W)):
        centre = 0.0
        for k in range(i + 1):
            centre += W[i, k] * estimate[k]
        for m in range(models):
            off[m], along[m] = -centre, 0.0
        for k in range(i + 1):
            weight = W[i, k]
            for m in range(models):
                off[m] += weight * signatures[k, m]
                along[m] += weight * spreads[k, m]
        for m in range(models):
            off_off[m] += off[m] * off[m]
            off_along[m] += off[m] * along[m]
            along_along[m] += along[m] * along[m]
    for m in range(models):
        out[1, m] = off_off[m] - off_along[m] ** 2 / along_along[m]
        out[0, m] = out[1, m] + math.log(along_along[m])


@kernel(fastmath=True)
def weigh(W: Floats, spread: Floats, vector: Floats) -> Floats:
    """(P + S + ss')^-1 times `vector`."""
    n = len(W)
    white, along, result = np.zeros(n), np.zeros(n), np.zeros(n)
    shared, length = 0.0, 1.0
    for i in range(n):
        for k in range(i + 1):
            white[i] += W[i, k] * vector[k]
            along[i] += W[i, k] * spread[k]
        shared += white[i] * along[i]
        length += along[i] * along[i]
    for i in range(n):
        for k in range(i + 1):
            result[k] += W[i, k] * (white[i] - along[i] * shared / length)
    return result
