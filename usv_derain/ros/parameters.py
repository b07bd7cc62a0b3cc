"""Expose a node's configuration as ROS parameters."""

from collections.abc import Callable, Sequence
from typing import Any

from rcl_interfaces.msg import ParameterDescriptor, SetParametersResult
from rclpy.node import Node
from rclpy.parameter import Parameter

from usv_derain.core.errors import InputError
from usv_derain.core.node_configuration import SETTING_FIELDS, NodeConfiguration
from usv_derain.core.settings import MODEL_SETTINGS

READ_ONLY_PARAMETERS = (*MODEL_SETTINGS, "image", "cameras", "lifecycle")


class NodeParameters:
    """Declares every parameter with its effective value.

    `apply_change` takes the changed values and returns the new configuration, or raises `InputError` to reject them.
    """

    def __init__(
        self, node: Node, configuration: NodeConfiguration, apply_change: Callable[[dict[str, Any]], NodeConfiguration]
    ) -> None:
        self._node, self._configuration, self._apply_change = node, configuration, apply_change
        self._is_updating = False
        for name, value in configuration.get_effective_values().items():
            camera_name, _, setting = name.rpartition(".")
            description = f"{setting} for this camera" if camera_name else SETTING_FIELDS[name].description
            # Dynamic typing accepts `1` for `1.0` and `a,b` for `[a, b]`. The settings classes validate the types.
            descriptor = ParameterDescriptor(
                description=description, read_only=name in READ_ONLY_PARAMETERS, dynamic_typing=True
            )
            node.declare_parameter(name, _convert_to_ros(value), descriptor, ignore_override=True)
        node.add_on_set_parameters_callback(self._on_set_parameters)

    def _on_set_parameters(self, parameters: Sequence[Parameter]) -> SetParametersResult:
        previous_values = self._configuration.get_effective_values()
        changes = {parameter.name: parameter.value for parameter in parameters if parameter.name in previous_values}
        if self._is_updating or not changes:
            return SetParametersResult(successful=True)
        if deleted_names := [name for name, value in changes.items() if value is None]:
            return SetParametersResult(successful=False, reason=f"{deleted_names[0]} cannot be deleted; set a value")
        try:
            configuration = self._apply_change(changes)
        except InputError as error:
            return SetParametersResult(successful=False, reason=str(error))
        self._configuration = configuration
        # Cameras without an override follow the node's value. Humble has no post-set callback to update them in.
        followers = [
            Parameter(name, value=_convert_to_ros(value))
            for name, value in configuration.get_effective_values().items()
            if name not in changes and value != previous_values[name]
        ]
        self._is_updating = True
        try:
            self._node.set_parameters(followers)
        finally:
            self._is_updating = False
        return SetParametersResult(successful=True)


def _convert_to_ros(value: Any) -> Any:
    """ROS reads an empty YAML list as an unset parameter, so the empty list is represented by an empty string."""
    return (list(value) or "") if isinstance(value, tuple) else value
