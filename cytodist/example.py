"""A small simulated study to try cytodist on: T cells of healthy donors and patients, stained in two batches."""

from pathlib import Path

import numpy as np

from cytodist.io.fcs_writer import fcs_bytes

PANEL = {"FITC-A": "CD3", "PE-A": "CD4", "PerCP-A": "CD8", "APC-A": "CD45RA", "BV421-A": "CD38", "BV510-A": "CD19"}
POPULATIONS = np.array(  # A row holds the markers (1 if expressed), then the share in health and in disease.
    [
        [1, 1, 0, 1, 0, 0, 0.25, 0.15],
        [1, 1, 0, 0, 0, 0, 0.20, 0.15],
        [1, 0, 1, 1, 0, 0, 0.15, 0.08],
        [1, 0, 1, 0, 0, 0, 0.13, 0.10],
        [1, 0, 1, 0, 1, 0, 0.02, 0.27],
        [0, 0, 0, 1, 0, 1, 0.15, 0.15],
        [0, 0, 0, 0, 0, 0, 0.10, 0.10],
    ]
)
SPILLOVER = np.eye(len(PANEL)) + 0.12 * np.eye(len(PANEL), k=1)
EVENTS = 2000


def _tube(rng: np.random.Generator, is_patient: bool, brightness: float) -> bytes:
    shares = rng.dirichlet(150 * POPULATIONS[:, -1 if is_patient else -2])
    expressed = POPULATIONS[rng.choice(len(shares), EVENTS, p=shares), : len(PANEL)]
    dyes = expressed * brightness * rng.lognormal(8.3, 0.4, expressed.shape) + rng.normal(30, 60, expressed.shape)
    scatter = rng.normal([90_000, 30_000], [12_000, 6000], (EVENTS, 2))
    events = np.column_stack([scatter, dyes @ SPILLOVER, np.arange(EVENTS) / 10])
    spillover = ",".join(map(str, [len(PANEL), *PANEL, *SPILLOVER.ravel()]))
    return fcs_bytes(
        events, {"FSC-A": "", "SSC-A": "", **PANEL, "Time": ""}, {"$SPILLOVER": spillover, "$CYT": "Simulated"}
    )


def write_study(folder: Path) -> None:
    """Write twelve simulated FCS files, and their sample sheet samples.csv, into the folder."""
    folder.mkdir(parents=True, exist_ok=True)
    rng, rows = np.random.default_rng(0), ["file,group,batch"]
    for group in ("healthy", "patient"):
        for number in range(1, 7):
            name, batch = f"{group}_{number}.fcs", "A" if number <= 3 else "B"
            (folder / name).write_bytes(_tube(rng, group == "patient", 1.0 if batch == "A" else 1.25))
            rows.append(f"{name},{group},{batch}")
    (folder / "samples.csv").write_text("\n".join(rows) + "\n")
