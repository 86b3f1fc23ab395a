"""Describe a field in the API by another type than it has in Python."""

from pydantic import GetPydanticSchema


def described_as(model: object) -> GetPydanticSchema:
    """Annotate a field so that its JSON schema is that of `model`, and not that of the field's Python type."""
    return GetPydanticSchema(lambda _, handler: handler.generate_schema(model))
