"""The client's methods: one for each thing that the service stores or computes."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from os import PathLike
from pathlib import Path
from types import EllipsisType
from typing import TYPE_CHECKING, cast

import httpx

from cytodist.client.connection import Connection
from cytodist.client.ids import job_id, reference_id, sample_id, sample_ids
from cytodist.client.replies import SheetReport, StoredGateFile, StoredSample
from cytodist.text.json import given, to_json

if TYPE_CHECKING:
    from cytodist.results import (
        AdditionResult,
        AnalysisResult,
        ContrastResult,
        DistancesResult,
        DiversityResult,
        EvaluationResult,
        ExplanationResult,
        NeighborsResult,
        PreparationResult,
        ReferenceResult,
        RemovalResult,
    )
    from cytodist.specs.arguments import (
        CandidatesLike,
        DepthLike,
        MeasuresLike,
        MetricLike,
        PrepareLike,
        Progress,
        RenamingLike,
        SummaryLike,
    )
    from cytodist.specs.jobs import Linkage


def _as_query(metadata: Mapping[str, object] | None) -> str | None:
    return to_json(dict(metadata)).decode() if metadata else None


class Client(Connection):
    """A client for a cytodist server.

    Each computing method takes the same arguments as the library's function of that name. Give a sample as an item
    that `upload` returned or as its id, and give a reference as its id. Each computing method waits for its job, and
    also takes these arguments:

    - `name` and `metadata`, which are the job's own, and by which it can be found
    - `keep_days`, after which the server deletes the ended job
    - `callback_url`, where the server sends a signed webhook when the job ends
    - `progress` and `timeout`, as in `wait`

    Parameters
    ----------
    url : str
        The server's address.
    key : str, optional
        An API key, if the server has any.
    retry_seconds : float
        How long to retry a request after a lost connection, or after the status 429, 502, 503 or 504.

    Examples
    --------
    The methods' examples continue from this one, in the folder that ``cytodist example study`` writes.

    >>> import cytodist, pathlib
    >>> client = cytodist.Client("http://127.0.0.1:8000")
    >>> tubes = [client.upload(path)[0] for path in sorted(pathlib.Path().glob("*.fcs"))]
    >>> sheet = client.upload_sheet("samples.csv")
    """

    def _send_file(self, endpoint: str, path: str | PathLike[str], query: Mapping[str, object]) -> httpx.Response:
        with Path(path).open("rb") as file:
            return self.request("POST", endpoint, params=query, files={"file": (Path(path).name, file)})

    def upload(
        self,
        path: str | PathLike[str],
        metadata: Mapping[str, object] | None = None,
        *,
        name: str | None = None,
        external_id: str | None = None,
        sample_column: str | None = None,
        weight_column: str | None = None,
    ) -> list[StoredSample]:
        """Store the samples of an FCS or LMD file, a table or a JSON sample.

        Parameters
        ----------
        path : str or path
            The file. Its format is detected from its content.
        metadata : dict, optional
            Metadata to give to every sample in the file, such as a group or a batch.
        name : str, optional
            The sample's name. By default it is the file's name without the extension.
        external_id : str, optional
            The sample's id in your own system.
        sample_column, weight_column : str, optional
            As in `cytodist.read`.

        Returns
        -------
        list of dict
            One for each sample in the file, with its `id`, `name`, `events` and `channels`.

        Examples
        --------
        >>> [tube] = client.upload("healthy_1.fcs", {"operator": "Ann"})
        >>> tube["name"], tube["events"]
        ('healthy_1', 2000)
        """
        query = given(
            metadata=_as_query(metadata),
            name=name,
            external_id=external_id,
            sample_column=sample_column,
            weight_column=weight_column,
        )
        return list(self._send_file("/v1/samples", path, query).json()["samples"])

    def upload_sheet(self, path: str | PathLike[str]) -> SheetReport:
        """Merge a sample sheet's columns into the metadata of the samples that its rows name.

        Parameters
        ----------
        path : str or path
            A table with a column such as `file`, `name` or `external_id`.

        Returns
        -------
        dict
            A report with the keys `matched`, `unmatched_rows` and `unmatched_samples`.

        Examples
        --------
        >>> client.upload_sheet("samples.csv")["unmatched_rows"]
        []
        """
        return cast(SheetReport, self._send_file("/v1/sample-sheets", path, {}).json())

    def upload_gates(self, path: str | PathLike[str]) -> StoredGateFile:
        """Store a Gating-ML file or a FlowJo workspace.

        Parameters
        ----------
        path : str or path
            The file.

        Returns
        -------
        dict
            The stored file, with its `populations` and the `id` by which a population gate names it.

        Examples
        --------
        >>> gates = client.upload_gates("panel.wsp")  # doctest: +SKIP
        >>> gate = {"type": "population", "file": gates["id"], "population": "T cells"}  # doctest: +SKIP
        """
        return cast(StoredGateFile, self._send_file("/v1/gates", path, {}).json())

    def set_metadata(self, sample: StoredSample | str, metadata: Mapping[str, object]) -> None:
        """Merge keys into a sample's metadata.

        Parameters
        ----------
        sample : dict or str
            The sample or its id.
        metadata : dict
            The keys and values to set. A value of None removes its key.

        Examples
        --------
        >>> client.set_metadata(tubes[0], {"age": 54, "operator": None})
        """
        self.request("PATCH", f"/v1/samples/{sample_id(sample)}", content=to_json({"metadata": dict(metadata)}))

    def samples(
        self,
        metadata: Mapping[str, object] | None = None,
        *,
        name: str | None = None,
        external_id: str | None = None,
        sha256: str | None = None,
    ) -> Iterator[StoredSample]:
        """List the stored samples that match every filter, oldest first.

        Parameters
        ----------
        metadata : dict, optional
            Metadata keys, and the values that a sample must have for them.
        name, external_id : str, optional
            As they were given to `upload`.
        sha256 : str, optional
            The hash of the uploaded file.

        Yields
        ------
        dict
            Each sample. Further pages are fetched as they are needed.

        Examples
        --------
        >>> [tube["name"] for tube in client.samples({"group": "patient", "batch": "B"})]
        ['patient_4', 'patient_5', 'patient_6']
        """
        query = given(metadata=_as_query(metadata), name=name, external_id=external_id, sha256=sha256, limit=1000)
        while True:
            page = self.request("GET", "/v1/samples", params=query).json()
            yield from page["samples"]
            if not page["next_cursor"]:
                return
            query["cursor"] = page["next_cursor"]

    def distances(
        self,
        samples: Sequence[StoredSample | str],
        against: Sequence[StoredSample | str] | None = None,
        *,
        reference: str | None = None,
        prepare: PrepareLike | None = None,
        summary: SummaryLike | None = None,
        metric: MetricLike | None = None,
        depth: DepthLike | None = None,
        noise_floor: bool | None = None,
        seed: int | None = None,
        revision: int | None = None,
        name: str | None = None,
        metadata: Mapping[str, object] | None = None,
        keep_days: float | None = None,
        callback_url: str | None = None,
        progress: Progress | None = None,
        timeout: float | None = None,
    ) -> DistancesResult:
        """Return the distance between every pair of samples.

        Parameters
        ----------
        samples, against : list of dict or str
            `samples` are the rows of the matrix. `against` are its columns, if they differ from the rows.
        reference, prepare, summary, metric, depth, noise_floor, seed
            As in `cytodist.distances`.
        revision : int, optional
            The revision of the reference. By default the latest.
        name, metadata, keep_days, callback_url, progress, timeout
            See `Client`.

        Returns
        -------
        DistancesResult

        Examples
        --------
        >>> client.distances(tubes, prepare={"channels": ["CD4", "CD8"]}).matrix.shape
        (12, 12)
        """
        fields = given(
            samples=sample_ids(samples),
            against=None if against is None else sample_ids(against),
            reference=None if reference is None else reference_id(reference),
            prepare=prepare,
            summary=summary,
            metric=metric,
            depth=depth,
            noise_floor=noise_floor,
            seed=seed,
            revision=revision,
            name=name,
            metadata=metadata,
            keep_days=keep_days,
            callback_url=callback_url,
        )
        return cast("DistancesResult", self.run("/v1/distances", progress, timeout, **fields))

    def diversity(
        self,
        samples: Sequence[StoredSample | str],
        *,
        prepare: PrepareLike | None = None,
        summary: SummaryLike | None = None,
        measures: MeasuresLike | None = None,
        depth: DepthLike | None = None,
        seed: int | None = None,
        name: str | None = None,
        metadata: Mapping[str, object] | None = None,
        keep_days: float | None = None,
        callback_url: str | None = None,
        progress: Progress | None = None,
        timeout: float | None = None,
    ) -> DiversityResult:
        """Return how diverse each sample is.

        Parameters
        ----------
        samples, prepare, summary, measures, depth, seed
            As in `cytodist.diversity`.
        name, metadata, keep_days, callback_url, progress, timeout
            See `Client`.

        Returns
        -------
        DiversityResult

        Examples
        --------
        >>> [row["measure"]["type"] for row in client.diversity(tubes).diversity]
        ['mean_distance', 'shannon', 'simpson']
        """
        fields = given(
            samples=sample_ids(samples),
            prepare=prepare,
            summary=summary,
            measures=measures,
            depth=depth,
            seed=seed,
            name=name,
            metadata=metadata,
            keep_days=keep_days,
            callback_url=callback_url,
        )
        return cast("DiversityResult", self.run("/v1/diversity", progress, timeout, **fields))

    def explain(
        self,
        first: StoredSample | str,
        second: StoredSample | str,
        *,
        job: DistancesResult | str | None = None,
        reference: str | None = None,
        prepare: PrepareLike | None = None,
        summary: SummaryLike | None = None,
        metric: MetricLike | None = None,
        depth: DepthLike | None = None,
        seed: int | None = None,
        moves: int | None = None,
        permutations: int | None = None,
        revision: int | None = None,
        name: str | None = None,
        metadata: Mapping[str, object] | None = None,
        keep_days: float | None = None,
        callback_url: str | None = None,
        progress: Progress | None = None,
        timeout: float | None = None,
    ) -> ExplanationResult:
        """Return which markers, and which moves of cells, make up the EMD from one sample to another.

        Parameters
        ----------
        first, second, reference, prepare, summary, metric, depth, seed, moves, permutations
            As in `cytodist.explain`.
        job : DistancesResult or str, optional
            A distances job that holds both samples, or its id.
        revision : int, optional
            The revision of the reference. By default the latest.
        name, metadata, keep_days, callback_url, progress, timeout
            See `Client`.

        Returns
        -------
        ExplanationResult

        Examples
        --------
        >>> client.explain(tubes[0], tubes[6]).markers[0]["marker"]
        'CD38'
        """
        fields = given(
            samples=sample_ids([first, second]),
            job=None if job is None else job_id(job),
            reference=None if reference is None else reference_id(reference),
            prepare=prepare,
            summary=summary,
            metric=metric,
            depth=depth,
            seed=seed,
            moves=moves,
            permutations=permutations,
            revision=revision,
            name=name,
            metadata=metadata,
            keep_days=keep_days,
            callback_url=callback_url,
        )
        return cast("ExplanationResult", self.run("/v1/explanations", progress, timeout, **fields))

    def analyse(
        self,
        job: DistancesResult | str,
        *,
        group: str | None = None,
        batch: str | None = None,
        subject: str | None = None,
        strata: str | None = None,
        outcome: str | None = None,
        linkage: Linkage | None = None,
        axes: int | None = None,
        permutations: int | None = None,
        seed: int | None = None,
        name: str | None = None,
        metadata: Mapping[str, object] | None = None,
        keep_days: float | None = None,
        callback_url: str | None = None,
        progress: Progress | None = None,
        timeout: float | None = None,
    ) -> AnalysisResult:
        """Ordinate, cluster and test a matrix of distances, with the samples' stored metadata.

        Parameters
        ----------
        job : DistancesResult or str
            A distances job with a square matrix, or its id.
        group, batch, subject, strata, outcome, linkage, axes, permutations, seed
            As in `cytodist.analyse`.
        name, metadata, keep_days, callback_url, progress, timeout
            See `Client`.

        Returns
        -------
        AnalysisResult

        Examples
        --------
        >>> analysis = client.analyse(client.distances(tubes), group="group", batch="batch")
        >>> analysis.permanova["group"]["p_value"] < 0.01
        True
        """
        fields = given(
            job=job_id(job),
            group=group,
            batch=batch,
            subject=subject,
            strata=strata,
            outcome=outcome,
            linkage=linkage,
            axes=axes,
            permutations=permutations,
            seed=seed,
            name=name,
            metadata=metadata,
            keep_days=keep_days,
            callback_url=callback_url,
        )
        return cast("AnalysisResult", self.run("/v1/analyses", progress, timeout, **fields))

    def evaluate(
        self,
        samples: Sequence[StoredSample | str],
        *,
        prepare: PrepareLike | None = None,
        candidates: CandidatesLike | None = None,
        outcome: str | None = None,
        batch: str | None = None,
        holdout: bool | None = None,
        permutations: int | None = None,
        seed: int | None = None,
        name: str | None = None,
        metadata: Mapping[str, object] | None = None,
        keep_days: float | None = None,
        callback_url: str | None = None,
        progress: Progress | None = None,
        timeout: float | None = None,
    ) -> EvaluationResult:
        """Rank candidate measures on stored samples.

        Parameters
        ----------
        samples, prepare, candidates, outcome, batch, holdout, permutations, seed
            As in `cytodist.evaluate`.
        name, metadata, keep_days, callback_url, progress, timeout
            See `Client`.

        Returns
        -------
        EvaluationResult

        Examples
        --------
        >>> ranked = client.evaluate(tubes, candidates=[{"name": "EMD"}], outcome="group")
        >>> ranked.similarity["candidates"][0]["neighbor_accuracy"]
        1.0
        """
        fields = given(
            samples=sample_ids(samples),
            prepare=prepare,
            candidates=candidates,
            outcome=outcome,
            batch=batch,
            holdout=holdout,
            permutations=permutations,
            seed=seed,
            name=name,
            metadata=metadata,
            keep_days=keep_days,
            callback_url=callback_url,
        )
        return cast("EvaluationResult", self.run("/v1/evaluations", progress, timeout, **fields))

    def preprocess(
        self,
        samples: Sequence[StoredSample | str],
        *,
        prepare: PrepareLike | None = None,
        reference: str | None = None,
        revision: int | None = None,
        name: str | None = None,
        metadata: Mapping[str, object] | None = None,
        keep_days: float | None = None,
        callback_url: str | None = None,
        progress: Progress | None = None,
        timeout: float | None = None,
    ) -> PreparationResult:
        """Prepare stored samples. The events stay on the server until the result is asked for them.

        Parameters
        ----------
        samples, prepare, reference
            As in `cytodist.preprocess`.
        revision : int, optional
            The revision of the reference. By default the latest.
        name, metadata, keep_days, callback_url, progress, timeout
            See `Client`.

        Returns
        -------
        PreparationResult

        Examples
        --------
        >>> client.preprocess(tubes, prepare={"normalize": {"by": "batch"}}).to_pandas().shape
        (24000, 8)
        """
        fields = given(
            samples=sample_ids(samples),
            prepare=prepare,
            reference=None if reference is None else reference_id(reference),
            revision=revision,
            name=name,
            metadata=metadata,
            keep_days=keep_days,
            callback_url=callback_url,
        )
        return cast("PreparationResult", self.run("/v1/preparations", progress, timeout, **fields))

    def contrast(
        self,
        samples: Sequence[StoredSample | str],
        group: str,
        *,
        baseline: str | float | bool | None = None,
        batch: str | None = None,
        subject: str | None = None,
        prepare: PrepareLike | None = None,
        fdr: float | None = None,
        name: str | None = None,
        metadata: Mapping[str, object] | None = None,
        keep_days: float | None = None,
        callback_url: str | None = None,
        progress: Progress | None = None,
        timeout: float | None = None,
    ) -> ContrastResult:
        """Find the markers and populations that differ between groups of stored samples.

        Parameters
        ----------
        samples, group, baseline, batch, subject, prepare, fdr
            As in `cytodist.contrast`.
        name, metadata, keep_days, callback_url, progress, timeout
            See `Client`.

        Returns
        -------
        ContrastResult

        Examples
        --------
        >>> client.contrast(tubes, "group", batch="batch").findings[0]["group"]
        'patient'
        """
        fields = given(
            samples=sample_ids(samples),
            group=group,
            baseline=baseline,
            batch=batch,
            subject=subject,
            prepare=prepare,
            fdr=fdr,
            name=name,
            metadata=metadata,
            keep_days=keep_days,
            callback_url=callback_url,
        )
        return cast("ContrastResult", self.run("/v1/contrasts", progress, timeout, **fields))

    def build_reference(
        self,
        samples: Sequence[StoredSample | str],
        name: str,
        *,
        prepare: PrepareLike | None = None,
        summary: SummaryLike | None = None,
        metric: MetricLike | None = None,
        subject: str | None = None,
        metadata: Mapping[str, object] | None = None,
        keep_days: float | None = None,
        callback_url: str | None = None,
        progress: Progress | None = None,
        timeout: float | None = None,
    ) -> str:
        """Make a reference of these samples, with its recipe and bins frozen.

        Parameters
        ----------
        samples, name, prepare, summary, metric, subject
            As in `cytodist.build_reference`.
        metadata, keep_days, callback_url, progress, timeout
            See `Client`.

        Returns
        -------
        str
            The reference's id.

        Examples
        --------
        >>> reference = client.build_reference(tubes[:6], "healthy donors")
        """
        fields = given(
            samples=sample_ids(samples),
            name=name,
            prepare=prepare,
            summary=summary,
            metric=metric,
            subject=subject,
            metadata=metadata,
            keep_days=keep_days,
            callback_url=callback_url,
        )
        return cast("ReferenceResult", self.run("/v1/references", progress, timeout, **fields)).reference

    def extend_reference(
        self,
        reference: str,
        samples: Sequence[StoredSample | str],
        *,
        prepare: RenamingLike | None = None,
        name: str | None = None,
        metadata: Mapping[str, object] | None = None,
        keep_days: float | None = None,
        callback_url: str | None = None,
        progress: Progress | None = None,
        timeout: float | None = None,
    ) -> AdditionResult:
        """Add members to a reference. Its id, recipe and bins stay the same.

        Parameters
        ----------
        reference : str
            The reference's id.
        samples : list of dict or str
            The samples to add.
        prepare
            As in `cytodist.neighbors`.
        name, metadata, keep_days, callback_url, progress, timeout
            See `Client`.

        Returns
        -------
        AdditionResult

        Examples
        --------
        >>> reference = client.build_reference(tubes[:5], "healthy donors")
        >>> client.extend_reference(reference, tubes[5:6]).names
        ['healthy_6']
        """
        fields = given(
            samples=sample_ids(samples),
            prepare=prepare,
            name=name,
            metadata=metadata,
            keep_days=keep_days,
            callback_url=callback_url,
        )
        endpoint = f"/v1/references/{reference_id(reference)}/samples"
        return cast("AdditionResult", self.run(endpoint, progress, timeout, **fields))

    def remove_from_reference(
        self,
        reference: str,
        sample: StoredSample | str,
        *,
        progress: Progress | None = None,
        timeout: float | None = None,
    ) -> RemovalResult:
        """Take a member out of a reference. Earlier revisions keep it.

        Parameters
        ----------
        reference : str
            The reference's id.
        sample : dict or str
            The member or its id.
        progress, timeout
            See `Client`.

        Returns
        -------
        RemovalResult

        Examples
        --------
        >>> reference = client.build_reference(tubes[:6], "healthy donors")
        >>> client.remove_from_reference(reference, tubes[0]).provenance["revision"]
        2
        """
        path = f"/v1/references/{reference_id(reference)}/samples/{sample_id(sample)}"
        job = self.request("DELETE", path, headers={"Prefer": "wait=1"}).json()["id"]
        return cast("RemovalResult", self.wait(job, progress, timeout))

    def rebuild_reference(
        self,
        reference: str,
        *,
        name: str | None = None,
        subject: str | EllipsisType | None = ...,
        metadata: Mapping[str, object] | None = None,
        keep_days: float | None = None,
        callback_url: str | None = None,
        progress: Progress | None = None,
        timeout: float | None = None,
    ) -> str:
        """Make a new reference from an old one's members and recipe, with refitted bins and the default centres.

        Parameters
        ----------
        reference : str
            The old reference's id. That reference is kept until you delete it.
        name, subject
            As in `cytodist.rebuild_reference`.
        metadata, keep_days, callback_url, progress, timeout
            See `Client`.

        Returns
        -------
        str
            The new reference's id.

        Examples
        --------
        >>> old = client.build_reference(tubes[:6], "healthy", summary={"type": "sum_of_squares", "center": "mean"})
        >>> new = client.rebuild_reference(old, name="healthy, with own centres")
        """
        fields = given(name=name, metadata=metadata, keep_days=keep_days, callback_url=callback_url) | (
            {} if subject is ... else {"subject": subject}
        )
        endpoint = f"/v1/references/{reference_id(reference)}/rebuild"
        return cast("ReferenceResult", self.run(endpoint, progress, timeout, **fields)).reference

    def neighbors(
        self,
        samples: Sequence[StoredSample | str],
        reference: str,
        *,
        k: int | None = None,
        predict: str | None = None,
        revision: int | None = None,
        prepare: RenamingLike | None = None,
        name: str | None = None,
        metadata: Mapping[str, object] | None = None,
        keep_days: float | None = None,
        callback_url: str | None = None,
        progress: Progress | None = None,
        timeout: float | None = None,
    ) -> NeighborsResult:
        """Find each sample's nearest members of a reference, and judge whether the sample is like the members.

        Parameters
        ----------
        samples, reference, k, predict
            As in `cytodist.neighbors`.
        revision : int, optional
            The revision of the reference. By default the latest.
        prepare
            As in `cytodist.neighbors`.
        name, metadata, keep_days, callback_url, progress, timeout
            See `Client`.

        Returns
        -------
        NeighborsResult

        Examples
        --------
        >>> reference = client.build_reference(tubes[1:6], "healthy donors")
        >>> [query["unlike_any"] for query in client.neighbors([tubes[0], tubes[6]], reference).queries]
        [False, True]
        """
        fields = given(
            samples=sample_ids(samples),
            reference=reference_id(reference),
            k=k,
            predict=predict,
            revision=revision,
            prepare=prepare,
            name=name,
            metadata=metadata,
            keep_days=keep_days,
            callback_url=callback_url,
        )
        return cast("NeighborsResult", self.run("/v1/neighbors", progress, timeout, **fields))
