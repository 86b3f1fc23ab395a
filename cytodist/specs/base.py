"""What every spec has in common."""

from abc import abstractmethod
from collections.abc import Iterable
from enum import Enum, auto
from typing import TYPE_CHECKING, Annotated, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError
from pydantic_core import ErrorDetails

from cytodist.errors import InputError
from cytodist.text.json_objects import JsonObject

Seed = Annotated[int, Field(ge=0, lt=2**32)]
Name = Annotated[str, Field(min_length=1, max_length=512)]
Order = Annotated[float, Field(ge=1)] | Literal["inf"]
"""The order of a Minkowski distance."""


class Form(Enum):
    """The shape of a summary, which decides the metrics and diversity measures that apply to it."""

    VECTOR = auto()
    """A fixed list of numbers, such as the channels' means."""
    SHARED_BINS = auto()
    """Shares of events in bins that all samples have in common."""
    OWN_BINS = auto()
    """Shares of events in bins that were fitted on that sample alone."""
    EVENTS = auto()
    DENSITY = auto()
    CDF = auto()
    MARGINALS = auto()


class Spec(BaseModel):
    """A request or a part of one. It is immutable, and refuses fields that it does not know."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, validate_default=True, defer_build=True)

    def as_json(self) -> JsonObject:
        return self.model_dump(mode="json")


class Method(Spec):
    """A summary, a metric or a diversity measure. A request chooses one by its `type`."""

    if TYPE_CHECKING:  # Each subclass has a field of this name, with one possible value.

        @property
        def type(self) -> str: ...

    def main_settings(self) -> list[str]:
        """Return the settings that distinguish this method from others of its type, each as `name=value`."""
        return []

    @property
    def label(self) -> str:
        """A short name for tables, such as `mean_distance(p=2)`."""
        settings = self.main_settings()
        return f"{self.type}({', '.join(settings)})" if settings else self.type


class DescribedMethod(Method):
    """A summary or a metric that a report can describe in words."""

    @property
    @abstractmethod
    def phrase(self) -> str:
        """The words for this method in a report's Methods paragraph."""


def setting(name: str, value: float | str) -> str:
    """Write one setting of a label, such as `p=2`."""
    return f"{name}={str(value).removesuffix('.0')}"


def short_number(value: float | str) -> str:
    """Write a number with up to six digits. A word such as "inf" stays as it is."""
    return value if isinstance(value, str) else f"{value:g}"


S = TypeVar("S", bound=BaseModel)
_PLAINER_MESSAGES = {
    "extra_forbidden": "No such field",
    "model_attributes_type": 'Input should be an object, such as {"type": "..."}',
}


def _names_field(part: int | str) -> bool:
    """Tell whether a part of a validation error's path names a field.

    The path also holds "body" and the names of a field's possible types, which mean nothing to a user.
    """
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
