"""Say where a result came from."""

from collections.abc import Iterable

from cytodist import __version__
from cytodist.results.base import Input, Provenance
from cytodist.sample import SampleInfo


def provenance_of(samples: Iterable[SampleInfo], reference: str | None, revision: int | None) -> Provenance:
    inputs = {info.id: Input(sample=info.id, sha256=info.sha256, external_id=info.external_id) for info in samples}
    return Provenance(version=__version__, inputs=list(inputs.values()), reference=reference, revision=revision)
