"""How alike flow cytometry samples are, and how diverse each one is.

A measure is a summary followed by a metric. These hold throughout:

- A sample is a weighted multiset: the order of its rows and of the samples does not matter.
- An earth mover's distance is exact, proved by its duality gap, or the call raises.
- A result's `spec` has every default resolved, and gives the same numbers if used again.

Names are imported on first use, so the client does not pay for the compiler.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from cytodist.analysis.library import Library as Library
    from cytodist.api import analyse as analyse
    from cytodist.api import build_reference as build_reference
    from cytodist.api import distances as distances
    from cytodist.api import diversity as diversity
    from cytodist.api import emd as emd
    from cytodist.api import evaluate as evaluate
    from cytodist.api import explain as explain
    from cytodist.api import extend_reference as extend_reference
    from cytodist.api import neighbors as neighbors
    from cytodist.api import rebuild_reference as rebuild_reference
    from cytodist.client import Client as Client
    from cytodist.errors import CytodistError as CytodistError
    from cytodist.io.files import from_array as from_array
    from cytodist.io.files import read as read
    from cytodist.results import Result as Result
    from cytodist.sample import Sample as Sample

__version__ = "0.2.0"

_HOMES = {
    "analysis.library": "Library",
    "client": "Client",
    "api": "analyse build_reference distances diversity emd evaluate explain extend_reference neighbors "
    "rebuild_reference",
    "errors": "CytodistError",
    "io.files": "from_array read",
    "results": "Result",
    "sample": "Sample",
}


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names.split():
            return getattr(import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module 'cytodist' has no attribute '{name}'")


def __dir__() -> list[str]:
    return sorted(" ".join(_HOMES.values()).split())
