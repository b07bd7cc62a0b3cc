"""The node that only restores, for a `detect_node` in another process."""

from usv_derain.ros.runner import run_node


def main() -> int:
    return run_node("restore_node", "usv_derain.ros.pipeline_node:run_restore_node")


if __name__ == "__main__":
    raise SystemExit(main())
