"""What each pipeline node runs, and how the two split nodes are connected."""

from dataclasses import dataclass, field
from typing import Any

from usv_derain.core.errors import ConfigurationError
from usv_derain.core.node_configuration import NodeConfiguration
from usv_derain.messages import topics


@dataclass(frozen=True)
class NodeRole:
    name: str
    stages: tuple[str, ...]
    # Under `split:=true`, the outputs that both nodes have are renamed in one of them.
    split_topics: dict[str, str] = field(default_factory=dict)

    def adapt_configuration(self, configuration: NodeConfiguration, is_split: bool) -> NodeConfiguration:
        """Default `stages` to this node's. If `is_split`, drop the stages that the other node runs."""
        values: dict[str, Any] = {"stages": self.stages} | configuration.values
        if is_split:
            for key in [key for key in values if key.rpartition(".")[2] == "stages"]:
                stages = configuration.get_settings(key.rpartition(".")[0]).stages
                values[key] = tuple(stage for stage in stages if stage in self.stages)
        adapted = NodeConfiguration(values)
        self.check_stages(adapted)
        return adapted

    def check_stages(self, configuration: NodeConfiguration) -> None:
        for settings in (configuration.shared_settings, *configuration.camera_settings):
            if unsupported := [stage for stage in settings.stages if stage not in self.stages]:
                raise ConfigurationError(
                    f"stages: {self.name} runs only {', '.join(self.stages)}, not {', '.join(unsupported)}"
                )


PERCEPTION_ROLE = NodeRole("perception_node", ("derain", "dehaze", "detect"))
RESTORE_ROLE = NodeRole("restore_node", ("derain", "dehaze"), {topics.PREVIEW: f"restored/{topics.PREVIEW}"})
DETECT_ROLE = NodeRole("detect_node", ("detect",), {topics.VISIBILITY: f"{topics.DETECTIONS}/{topics.VISIBILITY}"})
