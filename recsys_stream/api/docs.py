"""The OpenAPI document, as JSON and as a page with no scripts and no outside assets."""

import shlex
from importlib.resources import files
from typing import Any
from urllib.parse import urlencode

import jinja2
import msgspec
from fastapi import APIRouter, Request
from fastapi.responses import HTMLResponse, JSONResponse
from markupsafe import Markup, escape

from recsys_stream.api.services import JSON

router = APIRouter(include_in_schema=False)
_POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:"


@router.get("/openapi.json")
def document(request: Request) -> JSONResponse:
    return JSONResponse(request.app.openapi())


@router.get("/docs")
def docs(request: Request) -> HTMLResponse:
    whole = request.app.openapi()
    calls = [
        operation | {"method": method.upper(), "path": path, "tag": operation.get("tags", ["Other"])[0]}
        for path, operations in whole["paths"].items()
        for method, operation in operations.items()
    ]
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    environment.filters.update(prose=_prose, kind=_kind, curl=_curl, pretty=_pretty)
    template = environment.from_string(files(__package__).joinpath("docs.html").read_text("utf-8"))
    page = template.render(api=whole, calls=calls, base=str(request.base_url).rstrip("/"), JSON=JSON)
    return HTMLResponse(page, headers={"Content-Security-Policy": _POLICY})


def _prose(text: str) -> Markup:
    """What stands between backticks becomes code."""
    pieces = (Markup("<code>{}</code>").format(piece) if n % 2 else piece for n, piece in enumerate(text.split("`")))
    return Markup().join(pieces)


def _kind(schema: dict[str, Any]) -> Markup:
    """A JSON Schema in a few words."""
    if "$ref" in schema:
        return Markup('<a href="#{0}">{0}</a>').format(schema["$ref"].rpartition("/")[2])
    if "enum" in schema:
        return escape(", ".join(str(value) for value in schema["enum"] if value is not None))
    if "anyOf" in schema:
        return Markup(" or ").join(map(_kind, schema["anyOf"]))
    if "items" in schema:
        return Markup("array of {}").format(_kind(schema["items"]))
    bounds = f" {schema['minimum']:,} to {schema['maximum']:,}" if {"minimum", "maximum"} <= schema.keys() else ""
    return escape(schema.get("type", "any") + bounds)


def _curl(call: dict[str, Any], base: str) -> str:
    examples = {p["name"]: p["schema"]["examples"][0] for p in call.get("parameters", ()) if "examples" in p["schema"]}
    url = base + call["path"] + ("?" + urlencode(examples, doseq=True) if examples else "")
    body = call.get("requestBody", {}).get("content", {}).get(JSON, {}).get("example")
    if body is not None:
        return shlex.join(["curl", url, "--json", msgspec.json.encode(body).decode()])
    return shlex.join(["curl", url] if call["method"] == "GET" else ["curl", "-X", call["method"], url])


def _pretty(value: Any) -> str:
    return msgspec.json.format(msgspec.json.encode(value), indent=0).decode()
