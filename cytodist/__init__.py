"""How alike flow cytometry samples are, and how diverse each one is.

Each sample is prepared and summarised, and a metric compares the summaries. Three rules always hold:

- A sample is a weighted set of events. Neither the order of its rows nor the order of the samples matters.
- An earth mover's distance is proved exact by its duality gap. If the proof fails, the call raises an error.
- A result's `spec` has every default filled in, so using it as a new request gives the same numbers.

Names are imported on first use, so a program that uses only the client does not load the solvers.
"""

from typing import TYPE_CHECKING

from cytodist.errors import CytodistError, ServiceError

if TYPE_CHECKING:
    from cytodist.api import (
        Library,
        Sample,
        analyse,
        build_reference,
        contrast,
        distances,
        diversity,
        emd,
        evaluate,
        explain,
        extend_reference,
        from_anndata,
        from_array,
        neighbors,
        preprocess,
        read,
        rebuild_reference,
        remove_from_reference,
        save_tables,
    )
    from cytodist.client import Client
    from cytodist.results import Result

__version__ = "0.2.0"
__all__ = [
    "Client",
    "CytodistError",
    "Library",
    "Result",
    "Sample",
    "ServiceError",
    "analyse",
    "build_reference",
    "contrast",
    "distances",
    "diversity",
    "emd",
    "evaluate",
    "explain",
    "extend_reference",
    "from_anndata",
    "from_array",
    "neighbors",
    "preprocess",
    "read",
    "rebuild_reference",
    "remove_from_reference",
    "save_tables",
]


def __dir__() -> list[str]:
    return __all__


if not TYPE_CHECKING:  # Type checkers use the imports above, and so still notice a misspelt name.

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module 'cytodist' has no attribute '{name}'")
        if name == "Client":
            from cytodist import client as module
        elif name == "Result":
            from cytodist import results as module
        else:
            from cytodist import api as module
        return getattr(module, name)
