"""The first schema, of format 2."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

ID = sa.String(200).with_variant(sa.String(200, collation="C"), "postgresql")
REFUSAL = "The audit log is append-only"


def _create_tables() -> None:
    op.create_table(
        "api_keys",
        sa.Column("id", ID, nullable=False),
        sa.Column("record", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_table(
        "audit",
        sa.Column("project", ID, nullable=False),
        sa.Column("number", sa.BigInteger(), nullable=False),
        sa.Column("time", sa.BigInteger(), nullable=False),
        sa.Column("key", ID),
        sa.Column("action", ID, nullable=False),
        sa.Column("target", ID, nullable=False),
        sa.Column("details", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("project", "number"),
    )
    op.create_index("audit_by_target", "audit", ["project", "target", "number"])
    op.create_table(
        "blobs",
        sa.Column("key", ID, nullable=False),
        sa.Column("size", sa.BigInteger(), nullable=False),
        sa.Column("sha256", ID, nullable=False),
        sa.PrimaryKeyConstraint("key"),
    )
    op.create_table(
        "former_names",
        sa.Column("project", ID, nullable=False),
        sa.Column("sample", ID, nullable=False),
        sa.Column("name", sa.LargeBinary(), nullable=False),
    )
    op.create_table(
        "erasures",
        sa.Column("project", ID, nullable=False),
        sa.Column("sample", ID, nullable=False),
        sa.Column("key", ID),
        sa.Column("round", sa.BigInteger()),
        sa.PrimaryKeyConstraint("project", "sample"),
    )
    op.create_table(
        "events",
        sa.Column("project", ID, nullable=False),
        sa.Column("hash", ID, nullable=False),
        sa.Column("values_blob", ID, nullable=False),
        sa.Column("weights_blob", ID),
        sa.Column("labels_blob", ID),
        sa.Column("released", sa.BigInteger()),
        sa.PrimaryKeyConstraint("project", "hash"),
    )
    op.create_index(
        "events_by_released",
        "events",
        ["released"],
        sqlite_where=sa.text("released IS NOT NULL"),
        postgresql_where=sa.text("released IS NOT NULL"),
    )
    op.create_table(
        "garbage",
        sa.Column("project", ID, nullable=False),
        sa.Column("kind", ID, nullable=False),
        sa.Column("name", ID, nullable=False),
        sa.PrimaryKeyConstraint("project", "kind", "name"),
    )
    op.create_table(
        "gates",
        sa.Column("project", ID, nullable=False),
        sa.Column("id", ID, nullable=False),
        sa.Column("position", sa.LargeBinary(), nullable=False),
        sa.Column("record", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("project", "id"),
    )
    op.create_index("gates_by_position", "gates", ["project", "position"], unique=True)
    op.create_table(
        "holds",
        sa.Column("id", ID, nullable=False),
        sa.Column("until", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_table(
        "installation",
        sa.Column("instance", ID, nullable=False),
        sa.Column("state", ID, nullable=False),
        sa.Column("erasure_round", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("instance"),
    )
    op.create_table(
        "job_samples",
        sa.Column("job", ID, nullable=False),
        sa.Column("sample", ID, nullable=False),
        sa.Column("project", ID, nullable=False),
        sa.Column("reads_events", sa.Boolean(), nullable=False),
        sa.PrimaryKeyConstraint("job", "sample"),
        sqlite_with_rowid=False,
    )
    op.create_index("job_samples_by_sample", "job_samples", ["project", "sample"])
    op.create_table(
        "jobs",
        sa.Column("id", ID, nullable=False),
        sa.Column("project", ID, nullable=False),
        sa.Column("position", sa.LargeBinary(), nullable=False),
        sa.Column("status", ID, nullable=False),
        sa.Column("done", sa.Integer(), nullable=False),
        sa.Column("idempotency", ID, nullable=False),
        sa.Column("lane", ID),
        sa.Column("has_started", sa.Boolean(), nullable=False),
        sa.Column("changes_reference", sa.Boolean(), nullable=False),
        sa.Column("reference", ID),
        sa.Column("ended", sa.BigInteger()),
        sa.Column("expires", sa.BigInteger()),
        sa.Column("webhook_due", sa.BigInteger()),
        sa.Column("record", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index(
        "jobs_by_ended",
        "jobs",
        ["ended"],
        sqlite_where=sa.text("ended IS NOT NULL"),
        postgresql_where=sa.text("ended IS NOT NULL"),
    )
    op.create_index(
        "jobs_by_expires",
        "jobs",
        ["expires"],
        sqlite_where=sa.text("expires IS NOT NULL"),
        postgresql_where=sa.text("expires IS NOT NULL"),
    )
    op.create_index("jobs_by_idempotency", "jobs", ["idempotency"], unique=True)
    op.create_index("jobs_by_position", "jobs", ["project", "position"], unique=True)
    op.create_index(
        "jobs_by_reference",
        "jobs",
        ["reference"],
        sqlite_where=sa.text("reference IS NOT NULL"),
        postgresql_where=sa.text("reference IS NOT NULL"),
    )
    op.create_index("jobs_by_status", "jobs", ["status", "project", "position"])
    op.create_index(
        "jobs_by_webhook_due",
        "jobs",
        ["webhook_due"],
        sqlite_where=sa.text("webhook_due IS NOT NULL"),
        postgresql_where=sa.text("webhook_due IS NOT NULL"),
    )
    op.create_table(
        "members",
        sa.Column("reference", ID, nullable=False),
        sa.Column("added", sa.Integer(), nullable=False),
        sa.Column("number", sa.Integer(), nullable=False),
        sa.Column("removed", sa.Integer()),
        sa.Column("project", ID, nullable=False),
        sa.Column("sample", ID, nullable=False),
        sa.Column("summaries_blob", ID, nullable=False),
        sa.PrimaryKeyConstraint("reference", "added", "number"),
    )
    op.create_index("members_by_sample", "members", ["project", "sample"])
    op.create_table(
        "reference_libraries",
        sa.Column("project", ID, nullable=False),
        sa.Column("id", ID, nullable=False),
        sa.Column("position", sa.LargeBinary(), nullable=False),
        sa.Column("deleted", sa.BigInteger()),
        sa.Column("record", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("project", "id"),
    )
    op.create_index(
        "references_by_deleted",
        "reference_libraries",
        ["deleted"],
        sqlite_where=sa.text("deleted IS NOT NULL"),
        postgresql_where=sa.text("deleted IS NOT NULL"),
    )
    op.create_index("references_by_position", "reference_libraries", ["project", "position"], unique=True)
    op.create_table(
        "revisions",
        sa.Column("reference", ID, nullable=False),
        sa.Column("number", sa.Integer(), nullable=False),
        sa.Column("created", sa.BigInteger(), nullable=False),
        sa.Column("size", sa.Integer(), nullable=False),
        sa.Column("spacings_blob", ID, nullable=False),
        sa.PrimaryKeyConstraint("reference", "number"),
    )
    op.create_table(
        "samples",
        sa.Column("project", ID, nullable=False),
        sa.Column("id", ID, nullable=False),
        sa.Column("position", sa.LargeBinary(), nullable=False),
        sa.Column("identity", ID, nullable=False),
        sa.Column("record", sa.LargeBinary(), nullable=False),
        sa.Column("header", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("project", "id"),
    )
    op.create_index("samples_by_identity", "samples", ["project", "identity"], unique=True)
    op.create_index("samples_by_position", "samples", ["project", "position"], unique=True)
    op.create_table(
        "tasks",
        sa.Column("job", ID, nullable=False),
        sa.Column("number", sa.Integer(), nullable=False),
        sa.Column("is_done", sa.Boolean(), nullable=False),
        sa.Column("deaths", sa.Integer(), nullable=False),
        sa.PrimaryKeyConstraint("job", "number"),
    )
    op.create_index("tasks_by_state", "tasks", ["is_done"])
    op.create_table(
        "terms",
        sa.Column("term", sa.BigInteger(), nullable=False),
        sa.Column("position", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("term", "position"),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "upload_requests",
        sa.Column("project", ID, nullable=False),
        sa.Column("idempotency", ID, nullable=False),
        sa.Column("record", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("project", "idempotency"),
    )
    op.create_table(
        "uploads",
        sa.Column("project", ID, nullable=False),
        sa.Column("sha256", ID, nullable=False),
        sa.Column("blob", ID, nullable=False),
        sa.PrimaryKeyConstraint("project", "sha256"),
    )
    op.create_table(
        "webhook_secrets",
        sa.Column("project", ID, nullable=False),
        sa.Column("created", sa.BigInteger(), nullable=False),
        sa.Column("secret", sa.Text(), nullable=False),
        sa.Column("expires", sa.BigInteger()),
        sa.PrimaryKeyConstraint("project", "created"),
    )


def upgrade() -> None:
    _create_tables()
    if op.get_bind().dialect.name == "sqlite":
        for change in ("update", "delete"):
            action = f"SELECT RAISE(ABORT, '{REFUSAL}')"
            op.execute(f"CREATE TRIGGER audit_refuses_{change} BEFORE {change} ON audit BEGIN {action}; END")
        return
    op.execute(
        "CREATE FUNCTION refuse_audit_change() RETURNS trigger LANGUAGE plpgsql "
        f"AS $$ BEGIN RAISE EXCEPTION '{REFUSAL}'; END $$"
    )
    op.execute(
        "CREATE TRIGGER audit_refuses_changes BEFORE UPDATE OR DELETE OR TRUNCATE ON audit "
        "EXECUTE FUNCTION refuse_audit_change()"
    )
    # The planner's statistics would keep copies of some records after they have been purged.
    for table in ("samples", "gates", "reference_libraries", "jobs"):
        op.execute(f"ALTER TABLE {table} ALTER record SET STATISTICS 0")
    op.execute("ALTER TABLE samples ALTER header SET STATISTICS 0")
    op.execute("ALTER TABLE former_names ALTER name SET STATISTICS 0")
