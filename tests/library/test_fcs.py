import gzip
import tracemalloc
from contextlib import suppress

import flowio
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import cytodist
from cytodist.errors import InputError, LimitError, ReadError
from cytodist.limits import DEFAULT_LIMITS, Limits
from cytodist_worker.intake import Upload, UploadOptions, stage
from tests.samples import floats, raw_fcs, read_bytes

INTEGERS = {"$DATATYPE": "I", "$P1B": 16}
TWO = floats([1, 2])


def words(*values):
    return np.array(values, "<u2").tobytes()


QUIRKS = {
    "log amplifier": (raw_fcs(words(0, 256, 512), "A", 3, INTEGERS | {"$P1E": "4,0"}), [1, 10, 100]),
    "log amplifier with an offset": (raw_fcs(words(0, 512), "A", 2, INTEGERS | {"$P1E": "4.0,0.1"}), [0.1, 10]),
    "gain": (raw_fcs(words(10), "A", 1, INTEGERS | {"$P1G": 4}), [2.5]),
    "time keeps its units": (raw_fcs(words(10), ["Time"], 1, INTEGERS | {"$P1G": 0.01}), [10]),
    "float with a left-over $PnE": (raw_fcs(floats([512]), "A", 1, {"$P1E": "4,1"}), [512]),
    "float above its range": (raw_fcs(floats([100]), "A", 1, {"$P1R": 99}), [100]),
    "doubles": (
        raw_fcs(np.array([0.1], ">f8").tobytes(), "A", 1, {"$DATATYPE": "D", "$P1B": 64, "$BYTEORD": "4,3,2,1"}),
        [0.1],
    ),
    "24 bits": (raw_fcs(b"\0\1\2", "A", 1, INTEGERS | {"$P1B": 24, "$P1R": 2**24, "$BYTEORD": "4,3,2,1"}), [258]),
    "mixed widths": (raw_fcs(b"\1\2\0\3\0\0\0", "ABC", 1, INTEGERS | {"$P1B": 8, "$P2B": 16}), [1, 2, 3]),
    "10 bits in 16": (raw_fcs(words(1023, 5), "A", 2, INTEGERS | {"$P1B": 10}), [1023, 5]),
    "flags in the high bits": (raw_fcs(words(0x8005), "A", 1, INTEGERS), [5]),
    "ASCII": (raw_fcs(b"  12 345", "A", 2, {"$DATATYPE": "A", "$P1B": 4}), [12, 345]),
    "a type for each column": (
        raw_fcs(floats([0.5]) + words(7, 0), "AB", 1, {"$P2DATATYPE": "I"}, version="3.2"),
        [0.5, 7],
    ),
    "one byte too long": (
        raw_fcs(TWO, "A", 2, header=lambda a, b: (a, b + 1), offsets=lambda a, b: (a, b + 1)),
        [1, 2],
    ),
    "blank HEADER": (raw_fcs(TWO, "A", 2, header=lambda a, b: ("", "")), [1, 2]),
    "wrong HEADER": (raw_fcs(TWO, "A", 2, header=lambda a, b: (a - 100, b)), [1, 2]),
    "HEADER past the end": (raw_fcs(TWO, "A", 2, header=lambda a, b: (a, b + 900)), [1, 2]),
    "both fit": (raw_fcs(TWO, "A", 2, offsets=lambda a, b: (a - 8, b - 8)), [1, 2]),
    "no $TOT": (raw_fcs(TWO, "A", None, version="2.0"), [1, 2]),
    "padded keywords in lower case": (raw_fcs(TWO, "A", None, text=b"  $tot / 2 /"), [1, 2]),
    "a line feed as delimiter": (raw_fcs(TWO, "A", 2, delimiter=b"\n"), [1, 2]),
    "a delimiter that is not ASCII": (raw_fcs(TWO, "A", 2, delimiter=b"\xff"), [1, 2]),
    "gzipped": (gzip.compress(raw_fcs(TWO, "A", 2)), [1, 2]),
}


@pytest.mark.parametrize("quirk", QUIRKS)
def test_quirks(tmp_path, quirk):
    data, right = QUIRKS[quirk]
    assert read_bytes(tmp_path, data)[0].events.values.ravel() == pytest.approx(right, rel=1e-12)


def test_doubled_delimiters_are_escapes_or_empty_values(tmp_path):
    data = raw_fcs(floats([1, 2, 3]), ["530//30", "B", "C"], 1, text=b"$P1S//$P2S//$P3S/CD3///")
    channels = read_bytes(tmp_path, data)[0].header.channels
    assert [(c.name, c.marker) for c in channels] == [("530/30", None), ("B", None), ("C", "CD3/")]


@pytest.mark.parametrize("encoding", ["utf-8", "latin-1"])
@pytest.mark.parametrize("marker", ["TCRß", "5 µm bead", "Sézary", "Alexa Fluor® 488"])
def test_text_in_either_encoding(tmp_path, encoding, marker):
    data = raw_fcs(TWO, "A", 2, text=f"$P1S/{marker}/".encode(encoding))
    assert read_bytes(tmp_path, data)[0].header.channels[0].marker == marker


def test_each_data_set_is_a_sample(tmp_path):
    data = raw_fcs(TWO, "A", 2, {"$NEXTDATA": 4104}) + raw_fcs(floats([3]), "B", 1)
    samples = read_bytes(tmp_path, data, "tube.lmd")
    assert [(s.name, s.events.values.tolist()) for s in samples] == [("tube", [[1], [2]]), ("tube#2", [[3]])]
    assert read_bytes(tmp_path, data[:4104])[0].header.warnings[0]["code"] == "missing_data_set"


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (raw_fcs(TWO, "A", 2)[:-1], "truncated"),
        (raw_fcs(TWO, "A", 2)[:100], "truncated"),
        (raw_fcs(TWO, "A", None)[:-4], "truncated"),
        (raw_fcs(b"", "A", 0), "no events"),
        (raw_fcs(TWO, "A", 3), "too short"),
        (raw_fcs(TWO, "A", 2, {"$PAR": None}), r"\$PAR is missing"),
        (raw_fcs(TWO, "A", 2, {"$PAR": 10**9}), "past the limit"),
        (raw_fcs(TWO, "A", 2, {"$MODE": "C"}), "histograms"),
        (raw_fcs(TWO, "A", 2, {"$BYTEORD": "3,4,1,2"}), "byte order"),
        (gzip.compress(raw_fcs(TWO, "A", 2))[:-9], "gzip"),
        (b"", "empty"),
        (bytes(range(256)) * 4, "neither an FCS file nor a table"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refusals_name_the_file_and_the_cause(tmp_path, data, cause):
    with pytest.raises(InputError, match=f"'tube.fcs'.*{cause}"):
        read_bytes(tmp_path, data, "tube.fcs")


def test_the_size_limit_holds_once_unpacked(tmp_path):
    with pytest.raises(LimitError, match=r"Unpacked.*MAX_UPLOAD_BYTES"):
        read_bytes(tmp_path, gzip.compress(bytes(10**7)), limits=Limits(max_upload_bytes=10**6))


def test_agrees_with_flowio(study):
    path = study / "healthy_1.fcs"
    assert (cytodist.read(path)[0].events.values == flowio.FlowData(path).as_array(preprocess=False)).all()


def test_an_upload_is_read_in_bounded_memory(tmp_path):
    size, path = 256 * 2**20, tmp_path / "large"
    with path.open("wb") as file:
        file.write(
            raw_fcs(b"", "ABCDEFGH", size // 32, header=lambda *_: (0, 0), offsets=lambda a, _: (a, a + size - 1))
        )
        file.truncate(4096 + size)
    read_bytes(tmp_path, raw_fcs(TWO, "A", 2))
    tracemalloc.start()
    [staged] = stage(Upload(path, None, "0" * 64, 0), UploadOptions(), DEFAULT_LIMITS)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert np.load(staged.files.values, mmap_mode="r").shape == (size // 32, 8)
    assert peak < size / 3


KEYS = [
    "$TOT",
    "$PAR",
    "$P1B",
    "$P2B",
    "$P1R",
    "$P1E",
    "$P1G",
    "$P1N",
    "$P1V",
    "$DATATYPE",
    "$P2DATATYPE",
    "$BYTEORD",
    "$BEGINDATA",
    "$ENDDATA",
    "$NEXTDATA",
    "$BEGINSTEXT",
    "$ENDSTEXT",
    "$SPILLOVER",
    "$TIMESTEP",
]
VALUES = [
    None,
    "",
    "*",
    -1,
    0,
    1,
    2,
    8,
    16,
    33,
    64,
    58,
    4100,
    2**64,
    "1e308",
    "1e-308",
    "nan",
    "²",
    "I",
    "D",
    "A",
    "4,0",
    "30,1e308",
    "2,A,B,1,1,1,1",
    "2,1,2,1,1e308,0,1",
    "1,A",
    "3,A",
    "2,A,A,1,.1,0,1",
    "4,3,2,1",
]


@given(
    keywords=st.dictionaries(st.sampled_from(KEYS), st.sampled_from(VALUES), max_size=4),
    integers=st.booleans(),
    data=st.binary(min_size=32, max_size=32),
    edits=st.lists(st.tuples(st.integers(6, 250), st.integers(0, 255)), max_size=2),
    cut=st.sampled_from([None, None, None, None, -1, 200, 30]),
)
@settings(max_examples=2000)
def test_any_bytes_give_a_sample_or_a_refusal(tmp_path_factory, keywords, integers, data, edits, cut):
    file = bytearray(raw_fcs(data, "AB", 4, {"$DATATYPE": "I" if integers else "F"} | keywords))
    for place, byte in edits:
        file[place] = byte
    try:
        samples = read_bytes(tmp_path_factory.getbasetemp(), bytes(file[:cut]))
    except (ReadError, LimitError) as error:
        assert str(error).startswith("Cannot read 'file'. ")
        return
    for sample in samples:
        assert sample.events.values.shape == (sample.header.events, len(sample.header.channels))
        assert type(sample.header).model_validate_json(sample.header.model_dump_json()) == sample.header
    with suppress(InputError):
        assert cytodist.distances(samples, threads=1).matrix[0, 0] == 0


def test_a_data_segment_that_ends_before_it_starts_is_refused(tmp_path):
    def swapped(first, last):
        return last, first

    with pytest.raises(ReadError, match="ends before it starts"):
        read_bytes(tmp_path, raw_fcs(TWO, ["a"], None, header=swapped, offsets=swapped))
