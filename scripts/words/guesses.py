"""A quick fit by penalised least squares, from which `words.stan` chooses its coordinates.

Nothing here bears on the posterior. A poor guess makes the sampler slower, and that is all.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.linalg import cg

from scripts.words.model import Design, indicators
from scripts.words.statistics import blocks

ROUNDS = 4  # of fitting the effects and then their SDs
HIDDEN = 0.3  # the coefficients hide a direction if less than this share of its information is left


@dataclass(frozen=True)
class Rough:
    """Point estimates. A word's effect and SD include its pair's."""

    sigma: float
    sd_speaker: np.ndarray
    sd_word: float
    sigma_speaker: np.ndarray
    word_estimate: np.ndarray  # not pulled towards zero


def guesses(design: Design, y: np.ndarray) -> tuple[dict[str, Any], Rough]:
    """The program's data of that name, and the estimates behind them."""
    priors, speakers = design.priors, len(design.speakers)
    X, Z, W = design.fixed.matrix, design.by_speaker(), design.by_word()
    rough = _rough_fit(design, y - X @ priors["prior_mean"])
    terms = len(rough.sd_speaker)

    # Generalised least squares for the coefficients, given the words, with the SDs as guessed.
    ZZ, ZX, ZW = Z.T @ Z, (Z.T @ X).toarray(), Z.T @ W
    inverse = np.linalg.inv(blocks(ZZ, speakers) + np.diag((rough.sigma / rough.sd_speaker) ** 2))

    def speaker_effects(sums: np.ndarray) -> np.ndarray:
        by_term = sums.reshape(terms, speakers, -1)
        return np.einsum("pkl,lpf->kpf", inverse, by_term).reshape(sums.shape)

    XX = (X.T @ X).toarray()
    X_on_Z = speaker_effects(ZX)  # the ridge regression of each column of X on Z
    penalty = (rough.sigma / priors["prior_sd"]) ** 2
    XX_inverse = np.linalg.inv(XX - ZX.T @ X_on_Z + np.diag(penalty))  # with Z partialled out
    XW = (X.T @ W).toarray() - (ZW.T @ X_on_Z).T
    estimate = XX_inverse @ (X.T @ y - X_on_Z.T @ (Z.T @ y) + penalty * priors["prior_mean"])

    # That estimate's error comes from the speakers, the noise and the prior.
    reach = ((ZX - ZZ @ X_on_Z) @ XX_inverse).reshape(terms, speakers, -1)
    from_speakers = np.einsum("kpf,lpg->klfg", reach, reach, optimize=True)
    from_noise = XX_inverse @ (XX - 2 * ZX.T @ X_on_Z + X_on_Z.T @ (ZZ @ X_on_Z)) @ XX_inverse
    from_prior = rough.sigma**2 * (XX_inverse * penalty) @ XX_inverse
    variance = np.concat([from_speakers.reshape(-1, *XX.shape), [from_noise, from_prior]])

    tokens = np.bincount(design.word).astype(float)

    def information(basis: np.ndarray) -> np.ndarray:
        """The information on these patterns of word effects, with the other effects unknown."""
        by_speaker, by_coefficient = ZW @ basis, XW @ basis
        explained = (
            by_speaker.T @ speaker_effects(by_speaker)
            + by_coefficient.T @ XX_inverse @ by_coefficient
        )
        return (basis.T * tokens) @ basis - explained

    data = {
        "beta_estimate": estimate,
        "beta_by_word": XX_inverse @ XW,
        "beta_variance": ((variance + variance.mT) / 2).reshape(len(variance), -1).T,
        "word_estimate": rough.word_estimate,
        "word_tokens": tokens,
        "log_sigma_estimate": np.log(rough.sigma_speaker),
    }
    in_pairs = indicators(design.pair, len(design.pairs))
    for name, membership in {"word": sparse.eye_array(len(tokens)), "pair": in_pairs}.items():
        hidden, left = np.zeros((membership.shape[1], 0)), np.zeros(0)
        if membership.shape[1]:
            counts = membership.T @ tokens
            basis = linalg.orth((membership.T @ (W.T @ X)).toarray() / counts[:, None], rcond=1e-8)
            in_isolation = (basis.T * counts) @ basis  # the information, were all else known
            share, vectors = linalg.eigh(information(membership @ basis), in_isolation)
            if (share < HIDDEN).any():
                basis = linalg.orth(basis @ vectors[:, share < HIDDEN])
                left, vectors = linalg.eigh(information(membership @ basis))
                hidden, left = basis @ vectors, left.clip(0) / rough.sigma**2
        data |= {f"{name}_directions": len(left), f"{name}_hidden": hidden, f"{name}_left": left}
    return data, rough


def _rough_fit(design: Design, y: np.ndarray) -> Rough:
    """Each SD comes from its fitted effects, and one imaginary effect from the prior."""
    priors, speakers, words = design.priors, len(design.speakers), len(design.words)
    columns = sparse.hstack([design.fixed.matrix, design.by_speaker(), design.by_word()], "csr")
    gram, sums, fixed = (columns.T @ columns).tocsr(), columns.T @ y, len(design.fixed.names)
    scale = np.r_[priors["prior_speaker"], priors["prior_word"]].clip(max=0.2)
    batch = np.arange(len(scale)).repeat([speakers] * (len(scale) - 1) + [words])

    sigma, sds, effects = max(y.std() / 2, 1e-3), scale, np.zeros(len(sums))
    for _ in range(ROUNDS):
        penalty = (sigma / np.r_[priors["prior_sd"], sds[batch]]) ** 2
        diagonal = gram.diagonal() + penalty
        system, jacobi = gram + sparse.diags_array(penalty), sparse.diags_array(1 / diagonal)
        effects, _ = cg(system, sums, effects, rtol=1e-6, maxiter=500, M=jacobi)
        unshrunk = gram.diagonal() / diagonal  # the share of each effect that the penalty leaves
        residuals, freedom = y - columns @ effects, unshrunk[fixed:]
        squares = np.bincount(batch, effects[fixed:] ** 2, len(scale))
        counts = np.bincount(batch, freedom, len(scale))
        sds = np.sqrt((squares + (scale / 2) ** 2) / (counts + 1))
        share_left = max(1 - freedom.sum() / len(y), 0.1)
        sigma = np.sqrt((residuals @ residuals + sigma**2) / (share_left * len(y) + 1))

    own_squares = np.bincount(design.speaker, residuals**2) / share_left
    own = np.sqrt((own_squares + sigma**2) / (np.bincount(design.speaker) + 1))
    return Rough(
        sigma=sigma,
        sd_speaker=sds[:-1],
        sd_word=sds[-1],
        sigma_speaker=own if design.model.own_noise else np.full(speakers, sigma),
        word_estimate=(effects / unshrunk.clip(1e-12))[len(effects) - words :],
    )
