"""Sets an export's new figures beside those that it recorded, and says whether they have clearly fallen."""

import math

from scipy import stats

from evaluation.results import Drift, Results
from evaluation.statistics import ALPHA
from generation.exports.record import ExportRecord


def drifts(record: ExportRecord, results: Results) -> list[Drift]:
    """Each is a one-sided test of two shares, and all of them together raise a false alarm at most one time in 20."""
    recorded = {row.get("strategy"): row for row in record.results if isinstance(row, dict)}
    is_comparable = (results.measure == "agreement") == bool(record.reference)
    pairs = [(row, recorded[row.strategy]) for row in results.rows if row.strategy in recorded and is_comparable]
    found = []
    for row, before in pairs:
        share, size = before.get("accuracy"), before.get("units") or before.get("problems")
        if not (isinstance(share, int | float) and isinstance(size, int | float) and 0 <= share <= 1 and size > 0):
            continue
        pooled = (share * size + row.accuracy * row.units) / (size + row.units)
        error = math.sqrt(pooled * (1 - pooled) * (1 / size + 1 / row.units))
        has_fallen = share - row.accuracy > stats.norm.isf(ALPHA / len(pairs)) * error + 1e-9
        found.append(Drift(row.solver, row.benchmark, row.strategy, share, row.accuracy, bool(has_fallen)))
    return found
