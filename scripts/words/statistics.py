"""The tokens as the sums that `words.stan` needs, whose size does not grow with repetitions."""

from typing import Any

import numpy as np
from scipy import sparse

from scripts.words.model import Design, indicators


def sufficient_statistics(design: Design, y: np.ndarray) -> dict[str, Any]:
    """The program's data, but for the priors and the guesses."""
    Z, speakers = design.by_speaker(), len(design.speakers)
    columns = sparse.hstack([design.fixed.matrix, design.by_word(), y[:, None]], format="csr")
    group = design.speaker * design.model.own_noise
    rows, row_group = _same_squares(design, columns, group)
    stacked = sparse.vstack([Z.T @ columns, rows], format="csr")
    sums = stacked[:, :-1]
    sums.sort_indices()
    return {
        "F": len(design.fixed.names),
        "K": len(design.own.names),
        "P": speakers,
        "W": len(design.words),
        "R": len(design.pairs),
        "own_noise": int(design.model.own_noise),
        "pair": design.pair + 1,
        "first_word": np.searchsorted(design.pair, np.arange(len(design.pairs) + 1)) + 1,
        "n": np.bincount(design.speaker),
        "ZZ": blocks(Z.T @ Z, speakers).transpose(1, 2, 0),
        "M": len(row_group),
        "speaker": row_group + 1,
        "y": stacked[:, -1].toarray(),
        "entries": sums.nnz,
        "design": sums.data,
        "design_column": sums.indices + 1,
        "design_row": sums.indptr + 1,
    }


def blocks(ZZ: sparse.csr_array, speakers: int) -> np.ndarray:
    """Each speaker's own Z'Z, from that of `Design.by_speaker`."""
    entries, terms = ZZ.tocoo(), ZZ.shape[0] // speakers
    own = np.zeros((speakers, terms, terms))
    own[entries.row % speakers, entries.row // speakers, entries.col // speakers] = entries.data
    return own


def _same_squares(
    design: Design, columns: sparse.csr_array, group: np.ndarray
) -> tuple[sparse.csr_array, np.ndarray]:
    """Fewer rows than `columns`, with the same sums of products in each group, and their groups.

    A group has a row for each of its words, which is their mean times the root of their count. What
    is left about those means involves no word, so the root of its small matrix is enough.
    """
    words = max(len(design.words), 1)
    group_and_word = group * words + (design.word if design.words else 0)
    cells, cell = np.unique(group_and_word, return_inverse=True)
    membership = indicators(cell, len(cells))
    means = sparse.diags_array(np.bincount(cell) ** -0.5) @ (membership.T @ columns).tocsr()

    rest = np.r_[: len(design.fixed.names), columns.shape[1] - 1]
    order = np.argsort(group, kind="stable")
    tokens, cell_means = columns[:, rest][order], means[:, rest]
    groups = np.arange(group.max() + 2)
    token_edge = np.searchsorted(group[order], groups)
    cell_edge = np.searchsorted(cells // words, groups)
    roots = []
    for g in groups[:-1]:
        own = tokens[token_edge[g] : token_edge[g + 1]]
        mean = cell_means[cell_edge[g] : cell_edge[g + 1]]
        roots.append(_root((own.T @ own).toarray(), (mean.T @ mean).toarray()))
    within = sparse.csr_array(np.concat(roots)) @ indicators(rest, columns.shape[1])
    root_group = groups[:-1].repeat([len(root) for root in roots])
    return sparse.vstack([means, within], format="csr"), np.r_[cells // words, root_group]


def _root(total: np.ndarray, between: np.ndarray) -> np.ndarray:
    """Rows whose sums of products are the difference, with none for what is only rounding error."""
    within = total - between
    varies = np.flatnonzero(within.diagonal() > 1e-12 * total.diagonal())
    scale = np.sqrt(within.diagonal()[varies])
    values, vectors = np.linalg.eigh(within[np.ix_(varies, varies)] / np.outer(scale, scale))
    is_real = values > 1e-12
    root = np.zeros((is_real.sum(), len(total)))
    root[:, varies] = (vectors[:, is_real] * np.sqrt(values[is_real])).T * scale
    return root
