"""What every spec has in common."""

from collections.abc import Iterable
from typing import Annotated, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError
from pydantic_core import ErrorDetails

from cytodist.errors import InputError
from cytodist.text.json import JsonObject

Seed = Annotated[int, Field(ge=0, lt=2**32)]
Name = Annotated[str, Field(min_length=1, max_length=512)]
Order = Annotated[float, Field(ge=1)] | Literal["inf"]
"""The order of a Minkowski distance."""
Form = Literal["vector", "shared_bins", "own_bins", "events", "density", "cdf", "marginals"]
"""The shape of a summary, which decides the metrics and diversity measures that apply to it."""


class Spec(BaseModel):
    """A request or a part of one. It is immutable, and refuses fields that it does not know."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, validate_default=True, defer_build=True)

    def as_json(self) -> JsonObject:
        return self.model_dump(mode="json")


S = TypeVar("S", bound=BaseModel)
_PLAINER_MESSAGES = {
    "extra_forbidden": "No such field",
    "model_attributes_type": 'Input should be an object, such as {"type": "..."}',
}


def _names_field(part: int | str) -> bool:
    """An error's path also holds "body" and the names of a field's possible types, which mean nothing to a user."""
    return part != "body" and "[" not in str(part) and not str(part).startswith("constrained-")


def explain(errors: Iterable[ErrorDetails]) -> str:
    """Turn validation errors into sentences that name each field."""
    sentences = []
    for error in errors:
        path = ".".join(str(part)[:60] for part in error["loc"] if _names_field(part))
        message = _PLAINER_MESSAGES.get(error["type"]) or error["msg"].removeprefix("Value error, ")
        sentences.append(f"{path}: {message.rstrip('.')}." if path else f"{message.rstrip('.')}.")
    return " ".join(list(dict.fromkeys(sentences))[:6]).encode(errors="replace").decode()


def parse(model: type[S], fields: object) -> S:
    """Validate a request. Raises InputError, with a message that names the fields at fault."""
    try:
        return model.model_validate(fields)
    except ValidationError as error:
        raise InputError(explain(error.errors())) from None


def given(**fields: object) -> dict[str, object]:
    """Return the fields of a request that are not None, so that the others take their defaults."""
    return {name: value for name, value in fields.items() if value is not None}
