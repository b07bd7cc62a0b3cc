"""The node that only detects."""

from usv_derain.ros.runner import run_node


def main() -> int:
    return run_node("detect_node", "usv_derain.ros.pipeline_node:run_detect_node")


if __name__ == "__main__":
    raise SystemExit(main())
