"""The base class of user options: typed, immutable, with one-line validation errors."""

from collections.abc import Iterable
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, TypeVar

import yaml
from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError

from usv_derain.core.errors import ConfigurationError


def split_commas(value: Any) -> Any:
    """Parse `"a, b"`, `"[a, b]"` and `["a", "b"]` to the same tuple. `""` and `"none"` are the empty tuple."""
    items = value.strip("[] ").split(",") if isinstance(value, str) else value
    if not isinstance(items, list | tuple):
        return items
    items = [item.strip("'\" ") if isinstance(item, str) else item for item in items]
    return tuple(item for item in items if item not in ("", "none"))


CommaSeparated = BeforeValidator(split_commas)
NameList = Annotated[tuple[str, ...], CommaSeparated]

OptionsT = TypeVar("OptionsT", bound="Options")


class Options(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    def __init__(self, **values: Any) -> None:
        try:
            super().__init__(**values)
        except ValidationError as error:
            first_error = error.errors()[0]
            name = str(first_error["loc"][0])
            if first_error["type"] != "extra_forbidden":
                # A union type reports one error per alternative.
                messages = [each["msg"] for each in error.errors() if each["loc"][0] == name]
                message = ", or ".join(dict.fromkeys(messages)).replace(", or Input should be", ", or")
                raise ConfigurationError(f"{name}: {message}, not {first_error['input']!r}") from None
            raise make_unknown_setting_error(name, type(self).model_fields) from None


def make_unknown_setting_error(name: str, known_names: Iterable[str]) -> ConfigurationError:
    matches = get_close_matches(name, list(known_names), 1)
    return ConfigurationError(f"{name}: no such setting" + (f"; did you mean {matches[0]}?" if matches else ""))


def replace_options(options: OptionsT, **changes: Any) -> OptionsT:
    """Return a validated copy of `options` with `changes` applied."""
    return type(options)(**dict(options) | changes)


def read_yaml(path: Path) -> dict[str, Any]:
    try:
        content = yaml.safe_load(path.read_bytes())
    except (OSError, yaml.YAMLError) as error:
        raise ConfigurationError(f"{path}: {' '.join(str(error).split())}") from None
    if not isinstance(content, dict):
        raise ConfigurationError(f"{path}: expected a YAML mapping of `name: value` lines")
    return {str(key): value for key, value in content.items()}
