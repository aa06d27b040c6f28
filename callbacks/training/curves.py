"""Reads a run's training curves back from the CSV files that Lightning wrote."""

import csv
from pathlib import Path


def read_curves(out_dir: Path) -> dict[str, list[tuple[int, float]]]:
    """Each metric's last value in each epoch. A resumed run goes on in a new file, and a new run starts at epoch 0."""
    files = sorted(out_dir.glob("logs/version_*/metrics.csv"), key=lambda path: int(path.parent.name.split("_")[1]))
    curves: dict[str, dict[int, float]] = {}
    for path in files:
        with path.open(encoding="utf-8", newline="") as file:
            rows = [row for row in csv.DictReader(file) if row.get("epoch")]
        if rows and rows[0]["epoch"] == "0":
            curves = {}
        for row in rows:
            for metric, value in row.items():
                if value and value not in ("nan", "inf") and "/" in (metric or ""):
                    curves.setdefault(metric, {})[int(row["epoch"])] = float(value)
    return {metric: sorted(values.items()) for metric, values in curves.items()}
