"""How far an estimate is from each stored model.

With the estimate's covariance P, the bank's tolerance S and a model's spread s along its severity, the distance is
d'(P + S + ss')^-1 d + log det(P + S + ss'), less the part that all models share. It is minus twice the log-likelihood.
"""

import math
from typing import NamedTuple

import numpy as np

from intervalq.models.arrays import Floats
from intervalq.models.kernels import kernel


class Models(NamedTuple):
    """The stored models, one in each column, and how the latest estimate fits them.

    `prior` is what each must explain before it is as likely as health. `whitener` is the lower triangular W with
    W'W = (P + S)^-1. `misfits` are the distances without the prior and the determinant.
    """

    signatures: Floats
    spreads: Floats
    tolerance: Floats
    prior: Floats
    whitener: Floats
    distances: Floats
    misfits: Floats


@kernel(fastmath=True)
def whiten(models: Models, P: Floats) -> None:
    """Write the whitener for the parameters' covariance `P`."""
    tolerance, W = models.tolerance, models.whitener
    n = len(tolerance)
    L = np.zeros((n, n))
    for i in range(n):
        for j in range(i + 1):
            rest = P[i, j] + (tolerance[i] ** 2 if i == j else 0.0)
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
def fit(models: Models, estimate: Floats) -> None:
    """Write each model's misfit, and its distance without the prior."""
    W, signatures, spreads, count = models.whitener, models.signatures, models.spreads, len(models.prior)
    off, along = np.empty(count), np.empty(count)
    off_off, off_along, along_along = np.zeros(count), np.zeros(count), np.ones(count)
    for i in range(len(W)):
        centre = 0.0
        for k in range(i + 1):
            centre += W[i, k] * estimate[k]
        for m in range(count):
            off[m], along[m] = -centre, 0.0
        for k in range(i + 1):
            weight = W[i, k]
            for m in range(count):
                off[m] += weight * signatures[k, m]
                along[m] += weight * spreads[k, m]
        for m in range(count):
            off_off[m] += off[m] * off[m]
            off_along[m] += off[m] * along[m]
            along_along[m] += along[m] * along[m]
    for m in range(count):
        models.misfits[m] = off_off[m] - off_along[m] ** 2 / along_along[m]
        models.distances[m] = models.misfits[m] + math.log(along_along[m])


@kernel(fastmath=True)
def weigh(models: Models, model: int, vector: Floats) -> Floats:
    """(P + S + ss')^-1 times `vector`, for one model's spread."""
    W, n = models.whitener, len(vector)
    white, along, result = np.zeros(n), np.zeros(n), np.zeros(n)
    shared, length = 0.0, 1.0
    for i in range(n):
        for k in range(i + 1):
            white[i] += W[i, k] * vector[k]
            along[i] += W[i, k] * models.spreads[k, model]
        shared += white[i] * along[i]
        length += along[i] * along[i]
    for i in range(n):
        for k in range(i + 1):
            result[k] += W[i, k] * (white[i] - along[i] * shared / length)
    return result


@kernel
def departure(models: Models, model: int, estimate: Floats) -> Floats:
    """The estimate less one model's signature."""
    off = np.empty(len(estimate))
    for i in range(len(off)):
        off[i] = estimate[i] - models.signatures[i, model]
    return off
