"""The OpenAPI description, made from the types that validate requests."""

from importlib.metadata import version
from typing import Any

from msgspec import json, structs

from tiergate.door.refusals import Error
from tiergate.door.routes import OPERATIONS, Operation

_OPEN = {
    "/healthz": "The door is alive.",
    "/readyz": "The door reaches Kafka and has read every reply. Otherwise the status is 503.",
    "/openapi.json": "This description.",
}


def description() -> dict[str, Any]:
    used = [kind for each in OPERATIONS for kind in (each.body, *each.answers.values()) if kind]
    types = [Error, *dict.fromkeys(used)]
    references, schemas = json.schema_components(types, ref_template="#/components/schemas/{name}")
    content = {
        kind: {"application/json": {"schema": reference}}
        for kind, reference in zip(types, references, strict=True)
    }
    paths = {each.path: {each.method.lower(): _operation(each, content)} for each in OPERATIONS}
    for path, meaning in _OPEN.items():
        paths[path] = {"get": {"security": [], "responses": {"200": {"description": meaning}}}}
    return {
        "openapi": "3.1.0",
        "info": {"title": "Tiergate", "version": version("tiergate")},
        "security": [{"key": []}],
        "paths": paths,
        "components": {
            "schemas": schemas,
            "securitySchemes": {"key": {"type": "http", "scheme": "bearer"}},
        },
    }


def _operation(operation: Operation, content: dict[type, dict[str, Any]]) -> dict[str, Any]:
    responses: dict[str, Any] = {
        str(status): {"description": kind.__name__, "content": dict(content[kind])}
        for status, kind in operation.answers.items()
    }
    if operation.may_stream:
        stream = responses.setdefault("200", {"description": "Events", "content": {}})
        stream["content"]["text/event-stream"] = {"schema": {"type": "string"}}
    responses["default"] = {"description": "A refusal", "content": content[Error]}
    places = [(name, "header") for name in operation.headers]
    places += [("id", "path")] if "{id}" in operation.path else []
    described = {
        "operationId": operation.handler.__name__,
        "summary": operation.handler.__doc__ or "",
        "parameters": [
            {"name": name, "in": place, "required": place == "path", "schema": {"type": "string"}}
            for name, place in places
        ],
        "responses": responses,
    }
    if operation.body:
        is_required = any(field.required for field in structs.fields(operation.body))
        described["requestBody"] = {"required": is_required, "content": content[operation.body]}
    return described
