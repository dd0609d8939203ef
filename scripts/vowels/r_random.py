"""R's default stream of normal numbers, so that a simulation written in R can be repeated."""

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import ndtri


class RStream:
    """The generator as R leaves it after `set.seed(seed)`: a Mersenne Twister, and inversion."""

    def __init__(self, seed: int) -> None:
        words = [seed % 2**32]
        for _ in range(50 + 625):
            words.append((69069 * words[-1] + 1) % 2**32)
        self._bits = np.random.MT19937()
        key = np.array(words[-624:], dtype=np.uint32)
        self._bits.state = {"bit_generator": "MT19937", "state": {"key": key, "pos": 624}}

    def rnorm(self, n: int, mean: ArrayLike = 0, sd: ArrayLike = 1) -> NDArray[np.float64]:
        """R's `rnorm`. Each number uses two uniforms: its leading 27 bits, then the rest."""
        coarse, fine = self._bits.random_raw((n, 2)).T / 2**32
        return np.add(mean, np.multiply(sd, ndtri((np.floor(2**27 * coarse) + fine) / 2**27)))

    def mvrnorm(
        self, n: int, mean: ArrayLike, cov: ArrayLike, signs: ArrayLike = 1
    ) -> NDArray[np.float64]:
        """`MASS::mvrnorm`, which scales the eigenvectors of `cov`, largest eigenvalue first.

        An eigenvector's sign depends on the linear algebra library, in R as here. So each is
        turned until its first non-zero element has the sign given in `signs`.
        """
        values, vectors = np.linalg.eigh(np.asarray(cov, dtype=float))
        values, vectors = values[::-1], vectors[:, ::-1]
        first = vectors[(np.abs(vectors) > 1e-8).argmax(axis=0), np.arange(len(values))]
        root = vectors * np.sign(first) * signs * np.sqrt(values.clip(0))
        return np.add(mean, (root @ self.rnorm(n * len(values)).reshape(-1, n)).T)
