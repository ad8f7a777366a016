"""Calling constructors with config values."""

import inspect
import typing
from collections.abc import Callable, Mapping
from typing import Any

from hydra.utils import instantiate

from tailfocus.config.settings import Config


def call(group: str, function: Callable[..., Any], arguments: Mapping[str, Any], **facts: Any) -> Any:
    """Call with the config's `arguments` and those `facts` of the run that it asks for. Errors name the group."""
    parameters = inspect.signature(function).parameters
    open_ended = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values())
    for key, value in arguments.items():
        if key in parameters:
            check_type(f"{group}.{key}", value, parameters[key].annotation)
    try:
        return function(**arguments, **{key: fact for key, fact in facts.items() if key in parameters or open_ended})
    except (ValueError, TypeError) as error:
        raise ValueError(f"{group}: {error}") from error


def check_type(key: str, value: Any, annotation: Any) -> None:
    """Only plain types are checked: they are what a typing slip produces."""
    names = {float: "a number", int: "a whole number", bool: "true or false", str: "text", type(None): "null"}
    kinds = typing.get_args(annotation) if isinstance(annotation, type(int | None)) else (annotation,)
    if set(kinds) <= set(names) and type(value) not in kinds and not (type(value) is int and float in kinds):
        raise ValueError(f"{key.lstrip('.')} must be {' or '.join(names[kind] for kind in kinds)}, not {value!r}")


def make(group: str, node: Config | None, **facts: Any) -> Any:
    """What a group's `_target_` names, or None. As a partial, because `instantiate` would wrap errors and lists."""
    if not node:
        return None
    if not isinstance(node, dict) or "_target_" not in node:
        raise ValueError(f"{group} needs a _target_; choose an option with {group}=NAME")
    bound = instantiate(node, _partial_=True, _convert_="all")
    return call(group, bound.func, bound.keywords, **facts)
