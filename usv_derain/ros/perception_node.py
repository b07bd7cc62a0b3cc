"""The node that restores and detects in one process."""

from usv_derain.ros.runner import run_node


def main() -> int:
    return run_node("perception_node", "usv_derain.ros.pipeline_node:run_perception_node")


if __name__ == "__main__":
    raise SystemExit(main())
