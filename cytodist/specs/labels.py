"""Short names for summaries, metrics and diversity measures."""

from collections.abc import Mapping

from cytodist.specs.base import Spec

SHOWN_SETTINGS = ("bins", "divisions", "count", "p", "ground_p", "q", "gamma")


def label(spec: Spec | Mapping[str, object]) -> str:
    """Name a spec by its type and its main settings, as in `mean_distance(p=2)`. It may be a model or its JSON."""
    fields = dict(spec)
    settings = [f"{name}={str(fields[name]).removesuffix('.0')}" for name in SHOWN_SETTINGS if name in fields]
    if fields.get("scope") == "per_sample":
        settings.append("per_sample")
    elif fields.get("center", "mean") != "mean":
        settings.append(f"center={fields['center']}")
    return str(fields["type"]) + (f"({', '.join(settings)})" if settings else "")
