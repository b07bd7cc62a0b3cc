"""The node that publishes a bag, a video, an image directory or the synthetic demo as a camera."""

from usv_derain.ros.runner import run_node


def main() -> int:
    return run_node("player_node", "usv_derain.ros.player:run_players")


if __name__ == "__main__":
    raise SystemExit(main())
