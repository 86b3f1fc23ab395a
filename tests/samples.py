"""Simulated samples, and FCS files with any quirk."""

import csv
import io

import numpy as np

import cytodist
from cytodist.io.fcs_writer import fcs_bytes

AS_IS = {"transform": "none"}
ALL_EVENTS = {"type": "events", "count": "all"}


def cohort(seed, samples, events, channels):
    """Arrays from one set of populations in varying shares, on an arcsinh-like scale."""
    rng = np.random.default_rng(seed)
    centres = rng.choice([0.0, 3.0], (14, channels))
    for _ in range(samples):
        picks = rng.choice(14, events, p=rng.dirichlet(np.full(14, 3.0)))
        yield centres[picks] + rng.normal(0, 0.1, channels) + rng.normal(0, 0.5, (events, channels))


def as_fcs(values, names=None, **keywords):
    """Linear intensities whose arcsinh(x / 150) is about `values`."""
    names = names or [f"M{k}-A" for k in range(values.shape[1])]
    return fcs_bytes(150 * np.sinh(values * 1.2), dict.fromkeys(names, ""), keywords)


def upload(client, bodies, **query):
    """Upload files' bytes in one request, and return the ids."""
    files = [("file", (f"s{k}.fcs", body)) for k, body in enumerate(bodies)]
    return [
        sample["id"] for sample in client.request("POST", "/v1/samples", files=files, params=query).json()["samples"]
    ]


def upload_cohort(client, *shape, **query):
    return upload(client, map(as_fcs, cohort(*shape)), **query)


def raw_fcs(data, names, events, keywords=(), *, version="3.0", text=b"", header=None, offsets=None, delimiter=b"/"):
    """One data set. `header` and `offsets` are functions that spoil DATA's first and last byte in HEADER and TEXT."""
    fields = {"$BYTEORD": "1,2,3,4", "$DATATYPE": "F", "$MODE": "L", "$PAR": len(names), "$TOT": events}
    for n, name in enumerate(names, 1):
        fields |= {f"$P{n}N": name, f"$P{n}B": 32, f"$P{n}R": 1024, f"$P{n}E": "0,0"}
    span = 4096, 4096 + len(data) - 1
    fields |= dict(zip(("$BEGINDATA", "$ENDDATA"), offsets(*span) if offsets else span, strict=True)) | dict(keywords)
    pairs = (str(part).encode() for key, value in fields.items() if value is not None for part in (key, value))
    segment = delimiter + text + delimiter.join(pairs) + delimiter
    places = (58, 57 + len(segment), *(header(*span) if header else span), 0, 0)
    return (f"FCS{version}    {''.join(f'{place:>8}' for place in places)}".encode() + segment).ljust(4096) + data


def floats(rows):
    return np.array(rows, "<f4").tobytes()


def read_bytes(folder, data, name="file", **options):
    (folder / name).write_bytes(data.encode() if isinstance(data, str) else data)
    return cytodist.read(folder / name, **options)


def means(samples, **prepare):
    """Return the prepared mean of each sample's channels, by way of a reference's summaries."""
    samples = [*samples, cytodist.Sample("twin", samples[0].header, samples[0].events, samples[0].metadata)]
    library = cytodist.build_reference(samples, prepare=prepare, summary={"type": "first_moment"})
    return np.array([member.summary.values for member in library.summarised[:-1]])


def codes(result):
    return {warning["code"] for warning in result["warnings"]}


def with_quiet_channels(values, count):
    """Add channels that vary so little that no bin is ever cut along them."""
    return np.hstack([values, np.random.default_rng(len(values)).normal(0, 0.1, (len(values), count))])


def matrix_of(points):
    """Return a result of distances that holds the Euclidean distances between the points."""
    return cytodist.distances([[point] for point in points], prepare=AS_IS, summary={"type": "first_moment"}, threads=1)


def rows_of(**columns):
    """Turn columns of metadata into a dictionary for each sample."""
    lists = [np.asarray(column).tolist() for column in columns.values()]
    return [dict(zip(columns, row, strict=True)) for row in zip(*lists, strict=True)]


def as_csv(sample):
    """Export a sample's events as a table, with nothing of its file but the channels' names and markers."""
    headings = [f"{c.name} :: {c.marker}" if c.marker else c.name for c in sample.header.channels]
    csv.writer(text := io.StringIO()).writerows([headings, *sample.events.values.astype(str)])
    return text.getvalue()


def numbers_in(value):
    """Every number of a result, in order, with NaN for null."""
    if isinstance(value, dict | list | np.ndarray):
        return [
            number for item in (value.values() if isinstance(value, dict) else value) for number in numbers_in(item)
        ]
    return [] if isinstance(value, str) else [np.nan if value is None else value]
