import re
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from usv_derain import InputError, Settings
from usv_derain.core.node_configuration import SETTING_FIELDS, NodeConfiguration, resolve_parameters
from usv_derain.core.parameter_files import read_parameter_file
from usv_derain.core.settings import NodeSettings

ROOT = Path(__file__).parents[1]


def test_shipped_parameter_file_lists_every_default_under_its_description():
    path = ROOT / "config/perception.yaml"
    assert (
        resolve_parameters(read_parameter_file(path)).get_effective_values()
        == NodeConfiguration({}).get_effective_values()
    )
    # The launch file builds its arguments from these comment and name pairs.
    pairs = re.findall(r"^    # (.+)\n    (\w+):", path.read_text(), re.MULTILINE)
    assert {name: text for text, name in pairs} == {name: field.description for name, field in SETTING_FIELDS.items()}


def test_docs_table_lists_every_setting():
    rows = re.findall(r"^\| `(\w+)` \| (.*?) \| (.*) \|$", (ROOT / "docs/settings.md").read_text(), re.MULTILINE)
    assert {name: description for name, _, description in rows} == {
        name: field.description for name, field in SETTING_FIELDS.items()
    }
    for name, default, _ in rows:
        options = Settings if name in Settings.model_fields else NodeSettings
        assert (
            getattr(options(**{name: default.strip("`") if "`" in default else ""}), name)
            == SETTING_FIELDS[name].default
        )


@pytest.mark.parametrize(
    "text", ["derain,detect", " derain , detect,", "[derain, detect]", "['derain','detect']", ["derain", "detect"]]
)
def test_list_syntaxes_are_equivalent(text):
    assert Settings(stages=text).stages == ("derain", "detect")


SCALARS = st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=8)


@given(st.sampled_from(list(Settings.model_fields)), SCALARS | st.lists(SCALARS, max_size=2))
def test_any_value_is_accepted_or_rejected_by_name(name, value):
    try:
        settings = Settings(**{name: value})
    except InputError as error:
        assert str(error).startswith(f"{name}: ") and "\n" not in str(error)
    else:
        assert Settings(**dict(settings)).model_dump() == settings.model_dump()
