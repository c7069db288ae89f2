"""Checks request bodies against the types in the providers' SDKs, and against OpenAI's OpenAPI document.

Usage: provider_types.py REQUESTS.jsonl, with the document's path in PAE_TEST_OPENAI_SPEC if there is one.
A field that the types do not have is a fault.
"""

import json
import os
import sys
import types
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Annotated, Any, Literal, NotRequired, Required, Union, get_args, get_origin

import jsonschema
import pydantic
import yaml
from anthropic.types.message_create_params import MessageCreateParams
from google.genai import types as gemini
from openai.types.chat.completion_create_params import CompletionCreateParams
from openai.types.responses.response_create_params import ResponseCreateParams
from typing_extensions import get_type_hints, is_typeddict

Check = Callable[[Any], Iterator[str]]


def misfits(value: Any, hint: Any, at: str = "body") -> Iterator[str]:
    """Where `value` departs from a type. Pydantic would skip unknown fields, and all that is in an `Iterable`."""
    origin, arguments = get_origin(hint), get_args(hint)
    if origin in (Required, NotRequired, Annotated):
        yield from misfits(value, arguments[0], at)
    elif origin in (Union, types.UnionType):
        yield from min((list(misfits(value, choice, at)) for choice in arguments), key=len)
    elif origin is Literal:
        if value not in arguments:
            yield f"{at} is none of {arguments}"
    elif is_typeddict(hint) and isinstance(value, dict):
        fields = get_type_hints(hint, include_extras=True)
        for name, field in fields.items():
            if name in value:
                yield from misfits(value[name], field, f"{at}.{name}")
            elif get_origin(field) is Required:
                yield f"{at}.{name} is missing"
        yield from (f"{at}.{name} is unknown" for name in value.keys() - fields.keys())
    elif origin is dict and isinstance(value, dict):
        for name, item in value.items():
            yield from misfits(item, arguments[1], f"{at}.{name}")
    elif origin is not None and origin is not dict and isinstance(value, list):
        for index, item in enumerate(value):
            yield from misfits(item, arguments[0], f"{at}[{index}]")
    elif origin or is_typeddict(hint) or not isinstance(value, (int, float) if hint is float else hint):
        yield f"{at} is no {hint}"


class GeminiRequest(pydantic.BaseModel, extra="forbid"):
    """The SDK has a type for each part of the body, but none for the whole."""

    contents: list[gemini.Content]
    generation_config: gemini.GenerationConfig = pydantic.Field(alias="generationConfig")
    system_instruction: gemini.Content | None = pydantic.Field(None, alias="systemInstruction")
    tools: list[gemini.Tool] = []


def by_gemini(body: Any) -> Iterator[str]:
    try:
        GeminiRequest.model_validate_json(json.dumps(body))
    except pydantic.ValidationError as error:
        yield str(error)


def by_openapi(document: Any, name: str) -> Check:
    # The document's `oneOf` branches overlap, so that no message would fit exactly one.
    base = jsonschema.Draft202012Validator
    lenient = jsonschema.validators.extend(base, {"oneOf": base.VALIDATORS["anyOf"]})
    validator = lenient({"$ref": f"#/components/schemas/{name}", "components": document["components"]})
    return lambda body: (f"{error.json_path}: {error.message[-200:]}" for error in validator.iter_errors(body))


def all_checks() -> list[tuple[str, str, Check]]:
    checks: list[tuple[str, str, Check]] = [
        ("Responses", "SDK", lambda body: misfits(body, ResponseCreateParams)),
        ("Chat", "SDK", lambda body: misfits(body, CompletionCreateParams)),
        ("Anthropic", "SDK", lambda body: misfits(body, MessageCreateParams)),
        ("Gemini", "SDK", by_gemini),
    ]
    if spec := os.environ.get("PAE_TEST_OPENAI_SPEC"):
        document = yaml.load(Path(spec).read_text(encoding="utf-8"), yaml.CSafeLoader)
        checks.append(("Responses", "OpenAPI", by_openapi(document, "CreateResponse")))
        checks.append(("Chat", "OpenAPI", by_openapi(document, "CreateChatCompletionRequest")))
    else:
        print("OpenAI's OpenAPI document: NOT CHECKED, as there is none")
    return checks


def main() -> int:
    requests = [json.loads(line) for line in Path(sys.argv[1]).read_text(encoding="utf-8").splitlines()]
    faults: Counter[str] = Counter()
    for protocol, source, check in all_checks():
        bodies = [request["body"] for request in requests if request["protocol"] == protocol]
        faults.update(f"{protocol}, {source}: {fault}" for body in bodies for fault in check(body))
        spoiled = json.loads(json.dumps(bodies[0]).replace('"role": "user"', '"role": 7'))
        if not any(check(spoiled)):
            faults[f"{protocol}, {source}: a spoiled message passed, so the check is broken"] += 1
        print(f"{protocol}: {len(bodies)} requests checked against the {source} types")
    for fault, count in faults.items():
        print(f"{count} times: {fault}", file=sys.stderr)
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
