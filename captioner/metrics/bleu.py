"""BLEU-1 to 4 (Papineni et al. 2002), from counts that add up over images."""

import numpy as np

from captioner.metrics.ngrams import ORDERS, Floats, Matches, References

# The official code adds these above and below each fraction. They decide the score when an order has no match.
TINY, SMALL = 1e-15, 1e-9


def bleu_statistics(references: References, matches: Matches) -> Floats:
    """(images, 10): matched n-grams and all n-grams by order, the length, and the closest reference length.

    `matches` holds one candidate for each image, in order.
    """
    lengths = matches.lengths
    matched = []
    for overlap in matches.orders:
        most = np.zeros_like(overlap.count)  # The highest count in any one reference.
        np.maximum.at(most, overlap.hit_row, overlap.hit_count)
        matched.append(np.bincount(overlap.candidate, np.minimum(overlap.count, most), len(lengths)))
    totals = [np.maximum(lengths - order, 0) for order in range(ORDERS)]

    gaps = references.lengths - lengths[references.image]
    rank = np.minimum.reduceat(2 * np.abs(gaps) + (gaps > 0), references.starts)  # The shorter one wins a tie.
    closest = lengths + np.where(rank % 2, rank // 2, -(rank // 2))
    return np.column_stack([*matched, *totals, lengths, closest]).astype(np.float64)


def bleu(statistics: Floats) -> Floats:
    """(rows, 4) scores from (rows, 10) statistics, each row those of one image or the sum over a corpus."""
    matched, totals, length, closest = np.split(statistics, [ORDERS, 2 * ORDERS, 2 * ORDERS + 1], axis=1)
    precision = np.cumprod((matched + TINY) / (totals + SMALL), axis=1) ** (1 / np.arange(1, ORDERS + 1))
    return precision * np.exp(np.minimum(0, 1 - (closest + SMALL) / (length + TINY)))
