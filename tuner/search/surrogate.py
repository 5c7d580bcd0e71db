"""A Gaussian process that predicts speed from features, and learns which of them matter."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import cho_solve, solve_triangular
from scipy.special import ndtr

Matrix = NDArray[np.float64]

_LEARNING_RATE = 0.2  # In logarithms: large, since a fit has few steps.
_BETA_1, _BETA_2 = 0.7, 0.9  # Adam's decay rates: a short memory, for the same reason.
_EPSILON = 0.1  # Large, so that a weight which the trials say little about stays near its prior.
_SPREAD = 1.5  # Of the prior of each logarithm.
_LEAST_NOISE = 1e-4  # Keeps the covariance positive definite.
_SHORTLIST = 400  # Only these have their variances updated after each choice.


@dataclass(frozen=True)
class Priors:
    """What the model takes for granted before its trials say otherwise."""

    weights: float = 4.0  # Their sum. The less it is, the smoother is the model.
    noise: float = 0.02  # Of the speeds' variance. It also absorbs what the features cannot express.
    likeness: float = 0.0  # The correlation of one knob's weights: if it matters in one view, it may in the others.


def _covariance(distances: Matrix) -> Matrix:
    """The Matern 3/2 kernel, of squared distances."""
    scaled = np.sqrt(3 * np.maximum(distances, 0))
    covariance: Matrix = (1 + scaled) * np.exp(-scaled)
    return covariance


def squared_distances(a: Matrix, b: Matrix) -> Matrix:
    squares: Matrix = (a * a).sum(1)[:, None] + (b * b).sum(1) - 2 * a @ b.T
    return squares


class Surrogate:
    """A Gaussian process with a weight for each group of features."""

    def __init__(self, groups: NDArray[np.intp], owners: NDArray[np.intp], priors: Priors) -> None:
        """Features with the same number in `groups` share one weight. `owners` has the number of each group's knob."""
        self._groups, count = groups, len(owners)
        self._prior = np.log([*[priors.weights / count] * count, 1.0, priors.noise])  # Weights, amplitude and noise.
        correlation = np.pad(priors.likeness * (owners[:, None] == owners), (0, 2))
        np.fill_diagonal(correlation, 1)
        self._precision = np.linalg.inv(_SPREAD**2 * correlation)
        self._logs = self._prior.copy()

    def fit(self, features: Matrix, speeds: Matrix, steps: int) -> None:
        """Takes `steps` up the marginal likelihood, from where the last fit left off."""
        self._speeds = (speeds - speeds.mean()) / (speeds.std() or 1)
        first_moment, second_moment = np.zeros_like(self._logs), np.zeros_like(self._logs)
        for step in range(1, steps + 1):  # Adam.
            gradient = self._gradient(features)
            first_moment = _BETA_1 * first_moment + (1 - _BETA_1) * gradient
            second_moment = _BETA_2 * second_moment + (1 - _BETA_2) * gradient**2
            scale = np.sqrt(second_moment / (1 - _BETA_2**step)) + _EPSILON
            self._logs += _LEARNING_RATE * first_moment / (1 - _BETA_1**step) / scale
        self._factor(features)

    def _factor(self, features: Matrix) -> Matrix:
        *weights, self._amplitude, noise = np.exp(self._logs)
        self._noise, self._scales = noise + _LEAST_NOISE, np.sqrt(weights)[self._groups]
        self._points = features * self._scales
        distances = squared_distances(self._points, self._points)
        self._cholesky = np.linalg.cholesky(
            self._amplitude * _covariance(distances) + self._noise * np.eye(len(features))
        )
        self._alpha = cho_solve((self._cholesky, True), self._speeds, check_finite=False)
        return distances

    def _gradient(self, features: Matrix) -> Matrix:
        distances, points = self._factor(features), self._points
        inverse = cho_solve((self._cholesky, True), np.eye(len(points)), check_finite=False)
        by_covariance = (np.outer(self._alpha, self._alpha) - inverse) / 2
        by_distance = -1.5 * self._amplitude * np.exp(-np.sqrt(3 * np.maximum(distances, 0))) * by_covariance
        by_feature = 2 * (by_distance.sum(1) @ points**2 - (points * (by_distance @ points)).sum(0))
        others = [
            self._amplitude * (by_covariance * _covariance(distances)).sum(),
            self._noise * np.trace(by_covariance),
        ]
        prior_gradient = self._precision @ (self._prior - self._logs)
        gradient: Matrix = np.append(np.bincount(self._groups, by_feature), others) + prior_gradient
        return gradient

    def choose(self, features: Matrix, count: int, to_beat: int, appeal: Matrix, doubt: float) -> list[int]:
        """The rows with the most expected improvement over the fitted row `to_beat`, best first.

        Each choice lowers the uncertainty of those like it, so that a batch spreads out. `appeal` weighs each row,
        and `doubt` multiplies each prediction's variance.
        """
        points = features * self._scales
        cross = self._amplitude * _covariance(squared_distances(self._points, points))
        explained = solve_triangular(self._cholesky, cross, lower=True, check_finite=False)
        means, variances = self._alpha @ cross - self._speeds[to_beat], self._amplitude - (explained**2).sum(0)
        short = np.argsort(-appeal * self._expected_improvement(means, doubt * variances))[: max(_SHORTLIST, count)]
        points, explained, means, variances = points[short], explained[:, short], means[short], variances[short]
        chosen = list[int]()
        for _ in range(min(count, len(short))):
            gains = appeal[short] * self._expected_improvement(means, doubt * variances)
            gains[chosen] = -np.inf
            chosen.append(best := int(gains.argmax()))
            prior = self._amplitude * _covariance(squared_distances(points[[best]], points))[0]
            shared = prior - explained[:, best] @ explained
            explained = np.vstack([explained, shared / np.sqrt(max(variances[best], 0) + self._noise)])
            variances = variances - explained[-1] ** 2
        return [int(short[index]) for index in chosen]

    def _expected_improvement(self, means: Matrix, variances: Matrix) -> Matrix:
        spread = np.sqrt(np.maximum(variances, 0) + self._noise)
        z = means / spread
        gains: Matrix = means * ndtr(z) + spread * np.exp(-z * z / 2) / np.sqrt(2 * np.pi)
        return gains
