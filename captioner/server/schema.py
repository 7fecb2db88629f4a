"""The query and the answers, as the OpenAPI description gives them."""

from dataclasses import fields
from typing import Any, get_type_hints

from pydantic import BaseModel, ConfigDict, Field, create_model

from captioner.decoding.options import Decoding
from captioner.errors import Setting

_PARAMETERS: dict[str, Any] = {
    field.name: (get_type_hints(Decoding)[field.name], field.default) for field in fields(Decoding)
}
DecodingQuery = create_model("DecodingQuery", __config__=ConfigDict(extra="forbid"), **_PARAMETERS)

_FILE = {"type": "string", "format": "binary"}
PICTURE_BODY = {
    "required": True,
    "content": {
        "application/octet-stream": {"schema": _FILE},
        "multipart/form-data": {"schema": {"type": "object", "properties": {"file": _FILE}, "required": ["file"]}},
    },
}


class ScoredCaption(BaseModel):
    caption: str
    score: float = Field(description="From 0 to 1. Candidates are ranked by it.")
    confidence: float = Field(description="From 0 to 1: an estimate of the chance that the subject is named rightly.")


class Answer(ScoredCaption):
    candidates: list[ScoredCaption] = Field([], description="Best first. Given only when `top` is above 1.")


class Refusal(BaseModel):
    detail: str = Field(description="One line that names the cause.")


REFUSALS: dict[int | str, dict[str, Any]] = {
    status: {"description": description, "model": Refusal}
    for status, description in {
        400: "A bad option, or no picture",
        401: "The token is missing or wrong",
        403: "Another host name, or another site's page",
        408: "The body came too slowly",
        413: "The body is too large",
        422: "The picture cannot be read",
        503: "The server is busy",
    }.items()
}


def as_parameter(setting: Setting) -> str:
    """As it is written in a query: `top_k=5`, `sample=true`."""
    value = str(setting.value).lower() if isinstance(setting.value, bool) else setting.value
    return str(Setting(setting.name, value))
