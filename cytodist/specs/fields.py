"""Types of field that several parts of `prepare` share."""

from typing import Annotated, Literal

from pydantic import Field

Auto = Literal["auto"]
Positive = Annotated[float, Field(ge=1e-100, le=1e100)]
Value = Annotated[float, Field(ge=-1e150, le=1e150)]
