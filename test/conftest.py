import os

import pytest
from hypothesis import settings

# Set before rclpy is imported: discovery stays on loopback, in a separate domain.
os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "LOCALHOST"
os.environ["ROS_DOMAIN_ID"] = str(20 + os.getpid() % 30)
os.environ.pop("ROS_STATIC_PEERS", None)
if os.environ.get("ROS_DISTRO") == "humble":
    os.environ["ROS_LOCALHOST_ONLY"] = "1"

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def isolate_cache(tmp_path_factory):
    os.environ["XDG_CACHE_HOME"] = str(tmp_path_factory.mktemp("cache"))
    os.environ["ROS_HOME"] = str(tmp_path_factory.mktemp("ros_home"))


@pytest.fixture(scope="session")
def models():
    from usv_derain import Models, Settings

    return Models(Settings(device="cpu"))


@pytest.fixture
def make_pipeline(models):
    """Return a factory of pipelines that share the default models."""
    from usv_derain import Pipeline

    return lambda **settings: Pipeline(models=models, **settings)


@pytest.fixture
def run_cli(capsys):
    """Return a function that runs `usv-derain`, checks its exit code and returns stdout and stderr."""
    from usv_derain.cli.main import main

    def run_command(*arguments, code=0):
        exit_code = main([str(argument) for argument in arguments])
        output = "".join(capsys.readouterr())
        assert exit_code == code, output
        return output

    return run_command
