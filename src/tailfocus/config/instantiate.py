"""Calling what a `_target_` names, with the keys beside it and the facts of the run that it asks for."""

import inspect
import sys
import traceback
import types
import typing
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from hydra.errors import InstantiationException
from hydra.utils import instantiate

from tailfocus.config.settings import Config
from tailfocus.errors import BadInput

PLAIN_TYPES = {float: "a number", int: "a whole number", bool: "true or false", str: "text", type(None): "null"}
REPLACEABLE = ("loss", "model", "optimizer", "schedule", "augment")
LIBRARIES = {"torch", "torchvision", "timm", "pytorch_lightning", "lightning_fabric", "hydra", "omegaconf"}


def build(group: str, node: Config | None, **facts: Any) -> Any:
    """The object that a part of the config describes, or None if that part is null.

    Args:
        group: The part's name, for messages.
        node: Such as {"_target_": "tailfocus.losses.FocalLoss", "gamma": 2}.
        facts: What is only known once the run starts, such as `counts`. The constructor gets those that it names.
    """
    if not node:
        return None
    target = locate(group, node)
    return call(group, target.func, target.keywords, **facts)


def locate(group: str, node: Config | None) -> partial[Any]:
    """The class or function that `node` names, not yet called, with the node's other keys as its keywords."""
    if not isinstance(node, dict) or "_target_" not in node:
        raise BadInput(f"{group} needs a _target_; choose an option with {group}=NAME")
    try:
        # As a partial, because calling it through Hydra would wrap its errors and turn our lists into configs.
        return instantiate(node, _partial_=True, _convert_="all")
    except InstantiationException as error:
        cause = _first_cause(error)
        if isinstance(cause, ModuleNotFoundError) and Path(f"{cause.name}.py").exists():
            raise BadInput(f"{group}: to import {cause.name}.py from this folder, use python -m tailfocus") from error
        if isinstance(cause, BadInput) or _stayed_in_libraries(cause):
            raise BadInput(f"{group}: cannot make {node['_target_']}: {cause}") from error
        raise cause from None  # a fault in the user's own module


def call(group: str, function: Callable[..., Any], arguments: Mapping[str, Any], **facts: Any) -> Any:
    """Call `function` with the config's `arguments`, and with those `facts` that it names. Errors name `group`."""
    parameters = named_parameters(function)
    for name, value in arguments.items():
        if name in parameters:
            check_type(f"{group}.{name}", value, parameters[name].annotation)
    wanted = {name: fact for name, fact in facts.items() if name in parameters}
    try:
        return function(**{**wanted, **arguments})
    except (ValueError, TypeError) as error:
        if isinstance(error, BadInput) or _stayed_in_libraries(error):
            raise BadInput(f"{group}: {error}{_hint(group, error)}") from error
        raise


def _hint(group: str, error: Exception) -> str:
    """Overriding only `_target_` leaves the keys of the class that was there before."""
    if "unexpected keyword" not in str(error) or group not in REPLACEABLE:
        return ""
    return f"; to use another class without the option's keys, pass '~{group}' +{group}._target_=CLASS"


def named_parameters(function: Callable[..., Any]) -> dict[str, inspect.Parameter]:
    """Its parameters by name. A class that takes `**kwargs` passes them on, so those of its bases count too."""
    constructors = [function]
    if isinstance(function, type):
        constructors = [vars(base)["__init__"] for base in function.__mro__ if "__init__" in vars(base)]
    parameters: dict[str, inspect.Parameter] = {}
    for constructor in constructors:
        parameters = dict(inspect.signature(constructor).parameters) | parameters
        if not takes_any_keyword(constructor):
            break
    return parameters


def takes_any_keyword(function: Callable[..., Any]) -> bool:
    """Whether it has `**kwargs`."""
    parameters = inspect.signature(function).parameters.values()
    return any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters)


def check_type(key: str, value: Any, annotation: Any) -> None:
    """Refuse a typing slip, such as `gamma=two`. Only plain types, their unions and lists of them are checked."""
    if typing.get_origin(annotation) is Sequence:
        if not isinstance(value, list | tuple):
            raise BadInput(f"{key} must be a list such as [{value}], not {value!r}")
        for item in value:
            check_type(f"each of {key}", item, typing.get_args(annotation)[0])
        return

    allowed = typing.get_args(annotation) if isinstance(annotation, types.UnionType) else (annotation,)
    if not all(kind in PLAIN_TYPES for kind in allowed):
        return
    is_whole_number_for_float = type(value) is int and float in allowed
    if type(value) not in allowed and not is_whole_number_for_float:
        raise BadInput(f"{key} must be {' or '.join(PLAIN_TYPES[kind] for kind in allowed)}, not {value!r}")


def _stayed_in_libraries(error: BaseException) -> bool:
    """If no code of ours or of the user's ran, the error is a library's complaint about its arguments."""
    for frame, _ in traceback.walk_tb(error.__traceback__):
        module = frame.f_globals.get("__name__", "")
        package, _, _ = module.partition(".")
        if module != __name__ and package not in LIBRARIES and package not in sys.stdlib_module_names:
            return False
    return True


def _first_cause(error: BaseException) -> BaseException:
    while error.__cause__ is not None:
        error = error.__cause__
    return error
