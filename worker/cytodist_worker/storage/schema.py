"""The database's tables. A change here needs a migration in `migrations/versions`.

A `record` column holds a pydantic model as JSON, and the other columns of its row are there to find it by. Users' text
is only ever in a record, a header or a former name, so an erasure has only `TABLES_WITH_TEXT` to rewrite. Times are in
microseconds.
A `position` is a record's time of creation followed by its id, which orders a list and is the cursor into it.
"""

from sqlalchemy import BigInteger, Boolean, Column, Index, Integer, LargeBinary, MetaData, String, Table, Text, text

metadata = MetaData()
Id = String(200).with_variant(String(200, collation="C"), "postgresql")


def _key(name: str) -> Column[str]:
    return Column(name, Id, primary_key=True)


def _id(name: str) -> Column[str]:
    return Column(name, Id, nullable=False)


def _bytes(name: str) -> Column[bytes]:
    return Column(name, LargeBinary, nullable=False)


def _where_given(table: str, column: str) -> Index:
    """Index only the rows that have a value in the column."""
    condition = text(f"{column} IS NOT NULL")
    return Index(f"{table}_by_{column}", column, sqlite_where=condition, postgresql_where=condition)


installation = Table(
    "installation",
    metadata,
    _key("instance"),
    _id("state"),
    Column("erasure_round", BigInteger, nullable=False),
)
samples = Table(
    "samples",
    metadata,
    _key("project"),
    _key("id"),
    _bytes("position"),
    _id("identity"),
    _bytes("record"),
    _bytes("header"),
    Index("samples_by_position", "project", "position", unique=True),
    Index("samples_by_identity", "project", "identity", unique=True),
)
events = Table(
    "events",
    metadata,
    _key("project"),
    _key("hash"),
    _id("values_blob"),
    Column("weights_blob", Id),
    Column("labels_blob", Id),
    Column("released", BigInteger, doc="When the last sample with these events was deleted"),
    _where_given("events", "released"),
)
uploads = Table("uploads", metadata, _key("project"), _key("sha256"), _id("blob"))
upload_requests = Table("upload_requests", metadata, _key("project"), _key("idempotency"), _bytes("record"))
gates = Table(
    "gates",
    metadata,
    _key("project"),
    _key("id"),
    _bytes("position"),
    _bytes("record"),
    Index("gates_by_position", "project", "position", unique=True),
)
references = Table(
    "reference_libraries",
    metadata,
    _key("project"),
    _key("id"),
    _bytes("position"),
    Column("deleted", BigInteger, doc="A deleted reference stays while an unfinished job reads it"),
    _bytes("record"),
    Index("references_by_position", "project", "position", unique=True),
    _where_given("references", "deleted"),
)
revisions = Table(
    "revisions",
    metadata,
    _key("reference"),
    Column("number", Integer, primary_key=True),
    Column("created", BigInteger, nullable=False),
    Column("size", Integer, nullable=False),
    _id("spacings_blob"),
)
members = Table(
    "members",
    metadata,
    _key("reference"),
    Column("added", Integer, primary_key=True, doc="The first revision that has the member"),
    Column("number", Integer, primary_key=True, doc="Its order among the members that were added with it"),
    Column("removed", Integer, doc="The first revision that lacks it again"),
    _id("project"),
    _id("sample"),
    _id("summaries_blob"),
    Index("members_by_sample", "project", "sample"),
)
jobs = Table(
    "jobs",
    metadata,
    _key("id"),
    _id("project"),
    _bytes("position"),
    _id("status"),
    Column("done", Integer, nullable=False),
    _id("idempotency"),
    Column("lane", Id, doc="The queue of an unfinished job"),
    Column("has_started", Boolean, nullable=False, doc="Whether any task of an unfinished job has been made ready"),
    Column("changes_reference", Boolean, nullable=False),
    Column("reference", Id, doc="The reference that an unfinished job reads"),
    Column("ended", BigInteger),
    Column("expires", BigInteger),
    Column("webhook_due", BigInteger),
    _bytes("record"),
    Index("jobs_by_position", "project", "position", unique=True),
    Index("jobs_by_status", "status", "project", "position"),
    Index("jobs_by_idempotency", "idempotency", unique=True),
    *(_where_given("jobs", name) for name in ("reference", "ended", "expires", "webhook_due")),
)
job_samples = Table(
    "job_samples",
    metadata,
    _key("job"),
    _key("sample"),
    _id("project"),
    Column("reads_events", Boolean, nullable=False, doc="False for a sample that the job only names"),
    Index("job_samples_by_sample", "project", "sample"),
    sqlite_with_rowid=False,
)
tasks = Table(
    "tasks",
    metadata,
    _key("job"),
    Column("number", Integer, primary_key=True),
    Column("is_done", Boolean, nullable=False),
    Column("deaths", Integer, nullable=False, doc="How many processes have died while they ran the task"),
    Index("tasks_by_state", "is_done"),
)
terms = Table(
    "terms",
    metadata,
    Column("term", BigInteger, primary_key=True, doc="A hash of a project, a table, a field and its value"),
    Column("position", LargeBinary, primary_key=True),
    sqlite_with_rowid=False,
)
blobs = Table("blobs", metadata, _key("key"), Column("size", BigInteger, nullable=False), _id("sha256"))
garbage = Table("garbage", metadata, _key("project"), _key("kind"), _key("name"))
holds = Table("holds", metadata, _key("id"), Column("until", BigInteger, nullable=False))
former_names = Table(
    "former_names",
    metadata,
    Column("project", Id, nullable=False),
    Column("sample", Id, nullable=False),
    _bytes("name"),
)
"""The names that renamed and deleted samples had, if a recipe gives thresholds by them."""
erasures = Table(
    "erasures",
    metadata,
    _key("project"),
    _key("sample"),
    Column("key", Id),
    Column("round", BigInteger, doc="Set once no record names the sample"),
)
keys = Table("api_keys", metadata, _key("id"), _bytes("record"))
webhook_secrets = Table(
    "webhook_secrets",
    metadata,
    _key("project"),
    Column("created", BigInteger, primary_key=True),
    Column("secret", Text, nullable=False),
    Column("expires", BigInteger),
)
audit = Table(
    "audit",
    metadata,
    _key("project"),
    Column("number", BigInteger, primary_key=True, doc="Counts each project's entries from 1, with no gaps"),
    Column("time", BigInteger, nullable=False),
    Column("key", Id),
    _id("action"),
    _id("target"),
    _bytes("details"),
    Index("audit_by_target", "project", "target", "number"),
)

TABLES_WITH_TEXT = samples, gates, references, jobs, former_names
