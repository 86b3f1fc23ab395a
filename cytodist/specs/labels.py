"""Short names for summaries, metrics and measures."""

from collections.abc import Mapping
from typing import Any

from pydantic import BaseModel

SHOWN = ("bins", "divisions", "count", "p", "ground_p", "q", "gamma")


def label(spec: BaseModel | Mapping[str, Any]) -> str:
    """Name a spec by its type and the settings that tell it from its kin, as in `mean_distance(p=2)`."""
    fields = dict(spec)
    settings = [f"{name}={str(fields[name]).removesuffix('.0')}" for name in SHOWN if name in fields]
    if fields.get("scope") == "per_sample":
        settings.append("per_sample")
    elif fields.get("center", "mean") != "mean":
        settings.append(f"center={fields['center']}")
    return str(fields["type"]) + (f"({', '.join(settings)})" if settings else "")
