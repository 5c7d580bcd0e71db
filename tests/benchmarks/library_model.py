"""The default search with our Gaussian process, and with scikit-learn's fitting of it. It needs no GPU.

python tests/benchmarks/library_model.py BUDGET SEEDS CACHE...
"""

import statistics
import sys
import time
import warnings

import numpy as np
from search import caches, ours
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import ConstantKernel, Matern, WhiteKernel

from tuner.search import bayesian
from tuner.search.surrogate import Surrogate


class LibraryModel(Surrogate):
    """scikit-learn has a length scale for each feature. Each fit starts where the last one ended, as ours do."""

    def __init__(self, groups, owners, priors):
        super().__init__(np.arange(len(groups)), owners[groups], priors)
        matern = Matern(np.full(len(groups), (groups.max() + 1) ** 0.5 / 2), (0.05, 100), nu=1.5)
        self.kernel = ConstantKernel() * matern + WhiteKernel(priors.noise, (1e-4, 1))

    def fit(self, features, speeds, steps):
        self._speeds = (speeds - speeds.mean()) / (speeds.std() or 1)
        with warnings.catch_warnings(action="ignore"):
            self.kernel = GaussianProcessRegressor(self.kernel).fit(features, self._speeds).kernel_
        amplitude, matern, noise = self.kernel.k1.k1, self.kernel.k1.k2, self.kernel.k2
        self._logs = np.log([*matern.length_scale**-2.0, amplitude.constant_value, noise.noise_level])
        self._factor(features)


if __name__ == "__main__":
    budget, seeds = map(int, sys.argv[1:3])
    for name, space, trials, _ in caches(sys.argv[3:]):
        optimum = min(trial.time_ns for trial in trials.values())
        for bayesian.Surrogate in (Surrogate, LibraryModel):
            start = time.process_time()
            share = statistics.fmean(optimum / best for best in ours(space, trials, budget, seeds))
            seconds = (time.process_time() - start) / seeds
            print(f"{name}, {bayesian.Surrogate.__name__}: {share:.3f}, in {seconds:.1f} s a search", flush=True)
