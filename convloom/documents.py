"""YAML files that users type, checked against a schema. Every problem becomes a ProjectError."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, TypeVar, Union, get_args, get_origin

import yaml
from pydantic import ValidationError
from pydantic_core import ErrorDetails

from convloom.errors import ProjectError, nearest
from convloom.settings import Section

MAX_DOCUMENT_BYTES = 1 << 20
_PROBLEMS_SHOWN = 10
_TAG = "tag:yaml.org,2002:"
_SYNTAX_REMEDY = (
    "write `key: value` with a plain space after the colon, indent with spaces, not tabs, close brackets,\n"
    "and put text that holds a backslash, a colon or a bracket in 'single quotes'"
)

T = TypeVar("T", bound=Section)


class _Loader(yaml.SafeLoader):
    """Safe YAML that leaves most scalars as text, for the schema to convert.

    YAML's own guesses read `0200` as 128, and change nodes named `1.10`, `on` or `12:30`.
    """

    yaml_implicit_resolvers: dict[Any, Any] = {}  # noqa: RUF012 (PyYAML's own class attribute)

    def compose_mapping_node(self, anchor: dict[Any, yaml.Node]) -> yaml.MappingNode:
        node = super().compose_mapping_node(anchor)
        lines: dict[str, int] = {}
        for key, _ in node.value:
            if not isinstance(key, yaml.ScalarNode) or key.tag == _TAG + "merge":
                continue
            if key.value in lines:
                raise _RepeatedKeyError(
                    problem=f"`{key.value}` is already set on line {lines[key.value]}",
                    problem_mark=key.start_mark,
                )
            lines[key.value] = key.start_mark.line + 1
            key.tag = _TAG + "str"
        return node


class _RepeatedKeyError(yaml.MarkedYAMLError):
    """PyYAML would let the last one win in silence."""


for _name, _pattern in {
    "null": r"(~|null|Null|NULL|)$",
    "bool": r"(true|True|TRUE|false|False|FALSE)$",
    "int": r"(0|-?[1-9][0-9]{0,17})$",
    "merge": r"<<$",
}.items():
    _Loader.add_implicit_resolver(_TAG + _name, re.compile(_pattern), None)


def read_document(path: Path, schema: type[T]) -> T:
    """The YAML file at `path` as an instance of `schema`."""
    return validate(read_mapping(path), schema, str(path))


def read_mapping(path: Path) -> dict[str, Any]:
    """The keys and values of a YAML file, not yet checked."""
    try:
        with path.open("rb") as file:
            content = file.read(MAX_DOCUMENT_BYTES + 1)
    except OSError as error:
        raise ProjectError(
            f"cannot read {path}", cause=error.strerror, remedy="give the path of a readable YAML file"
        ) from error
    if len(content) > MAX_DOCUMENT_BYTES:
        raise ProjectError(
            f"cannot read {path}",
            cause=f"it is larger than the limit of {MAX_DOCUMENT_BYTES >> 20} MiB for a YAML file",
            remedy="check that this is the file you meant",
        )
    document = parse_yaml(content, str(path))
    if not isinstance(document, dict):
        raise ProjectError(
            f"{path} holds no settings",
            cause="it is empty" if document is None else f"all of it reads as {_shown(document)}",
            remedy="write one `key: value` on each line, with a space after the colon",
        )
    return document


def parse_yaml(content: bytes | str, origin: str) -> object:
    """One YAML value. PyYAML itself decodes bytes, as UTF-8 or, after a byte-order mark, UTF-16."""
    message = f"{origin} is not valid YAML"
    try:
        return yaml.load(content, _Loader)
    except yaml.reader.ReaderError as error:
        cause = f"there is something other than UTF-8 text at position {error.position}"
        raise ProjectError(message, cause=cause, remedy="save it as plain text in UTF-8") from error
    except yaml.MarkedYAMLError as error:
        parts = (error.context, error.context_mark), (error.problem, error.problem_mark)
        cause = "\n".join(f"line {mark.line + 1}: {text}" if mark else text for text, mark in parts if text)
        remedy = "keep one of the two" if isinstance(error, _RepeatedKeyError) else _SYNTAX_REMEDY
        raise ProjectError(message, cause=cause, remedy=remedy) from error
    except RecursionError as error:
        raise ProjectError(message, cause="it is nested too deeply", remedy=_SYNTAX_REMEDY) from error
    except (ValueError, LookupError, AttributeError, TypeError, OverflowError) as error:
        # What PyYAML lets through for the likes of `!!int many` and "\U99999999".
        cause = "a value does not suit its `!!` tag, or holds a bad backslash escape"
        raise ProjectError(message, cause=cause, remedy="remove the tag, or use 'single quotes'") from error


def validate(document: Mapping[str, Any], schema: type[T], origin: str) -> T:
    """`document` as an instance of `schema`. `origin` names it in the error, which lists its problems."""
    found, field = document.get("format"), schema.model_fields.get("format")
    if field and isinstance(found, int) and isinstance(field.default, int) and found > field.default:
        raise ProjectError(
            f"{origin} is for a newer Convloom",
            cause=f"it has `format: {found}`, and this version reads format {field.default}",
            remedy="upgrade Convloom",
        )
    try:
        return schema.model_validate(document)
    except ValidationError as error:
        problems = [_explain(problem, schema) for problem in _distinct(error.errors(), schema)]
        causes, remedies = zip(*problems[:_PROBLEMS_SHOWN], strict=True)
        count = "a problem" if len(problems) == 1 else f"{len(problems)} problems"
        raise ProjectError(
            f"{origin} has {count}", cause="\n".join(causes), remedy="\n".join(remedies)
        ) from None


def _distinct(problems: Sequence[ErrorDetails], schema: type[Section]) -> list[ErrorDetails]:
    """Without those that only follow from another: a misspelt key is also a missing one."""
    places = [problem["loc"] for problem in problems]
    meant = {
        (*place[:-1], nearest(str(place[-1]).lower(), _keys(_type_at(schema, place[:-1]))))
        for place, problem in zip(places, problems, strict=True)
        if problem["type"] == "extra_forbidden"
    }
    parents = {place[:-1] for place in places}
    return [
        problem
        for problem in problems
        if not (problem["type"] == "missing" and problem["loc"] in meant)
        and not (problem["type"] == "too_short" and problem["loc"] in parents)
    ]


def _explain(problem: ErrorDetails, schema: type[Section]) -> tuple[str, str]:
    """The cause and the remedy of one problem."""
    place, kind, value = problem["loc"], problem["type"], problem["input"]
    key = _dotted(place)
    if kind == "extra_forbidden":
        return f"`{key}` is not a known key", _known_key(place, schema)
    if kind == "missing":
        return f"`{key}` is missing", f"add `{key}`"
    rule = problem["msg"].removeprefix("Value error, ").removeprefix("Input ")
    if kind == "value_error" and isinstance(value, Mapping) and _keys(_type_at(schema, place)):
        return f"the keys of `{key}` do not go together", f"`{key}` {rule}"
    if kind in ("model_type", "dict_type"):
        keys = ", ".join(_keys(_type_at(schema, place)))
        rule = "should hold indented `key: value` lines" + (f", with keys among {keys}" if keys else "")
    elif kind in ("tuple_type", "list_type"):
        rule = "should be a list in square brackets"
    elif kind == "too_short":
        rule = f"should list at least {problem['ctx']['min_length']}"
    elif kind.startswith(("int_", "float_")):
        rule = "should be a whole number" if kind.startswith("int_") else "should be a number such as 0.5"
    elif kind == "string_type":
        rule = "should be text"
    return f"`{key}` is {_shown(value)}", f"`{key}` {rule}"


def _known_key(place: Sequence[int | str], schema: type[Section]) -> str:
    word = str(place[-1]).lower()
    keys = _keys(_type_at(schema, place[:-1]))
    for key, annotation in keys.items():
        if word not in keys and (inner := word.removeprefix(f"{key}.")) in _keys(annotation):
            return f"write `{inner}` indented under `{key}:`"
    return f"did you mean `{nearest(word, keys)}`? The keys here are {', '.join(keys)}"


def _type_at(annotation: object, place: Sequence[int | str]) -> object:
    for part in place:
        if keys := _keys(annotation):
            annotation = keys.get(str(part))
        else:
            items = [item for item in get_args(_bare(annotation)) if item is not Ellipsis]
            annotation = items[-1] if items else None
    return annotation


def _bare(annotation: object) -> object:
    """A type without its constraints and its `| None`."""
    if get_origin(annotation) in (Annotated, Union, UnionType):
        return _bare(next(item for item in get_args(annotation) if item is not NoneType))
    return annotation


def _keys(annotation: object) -> dict[str, object]:
    """The type under each key of a section; nothing for any other type."""
    section = _bare(annotation)
    if get_origin(section) or not (isinstance(section, type) and issubclass(section, Section)):
        return {}
    return {field.alias or name: field.annotation for name, field in section.model_fields.items()}


def _dotted(place: Sequence[int | str]) -> str:
    key = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in place)
    return key.removeprefix(".") or "the file"


def _shown(value: object) -> str:
    if value is None or (isinstance(value, str | list | tuple) and not value):
        return "empty"
    if isinstance(value, Mapping):
        return "a mapping"
    if isinstance(value, list | tuple):
        return "a list"
    return repr(value) if len(repr(value)) <= 60 else repr(value)[:57] + "..."
