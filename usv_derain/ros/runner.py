"""Run a node as a process: initialisation, logging, signals and the exit code."""

import logging
import pkgutil
import signal
import sys
import threading
from contextlib import ExitStack
from typing import Any

from usv_derain.core.errors import ConfigurationError, InputError
from usv_derain.ros.dds import apply_large_frame_profile, find_user_configuration

EXIT_RUNTIME_ERROR, EXIT_CONFIGURATION_ERROR = 1, 2
MANAGED_NODE_CLASS = "usv_derain.ros.managed_node:ManagedNode"


class StopEvent(threading.Event):
    exit_code = 0

    def set_failed(self, exit_code: int) -> None:
        self.exit_code = exit_code
        self.set()


class RosLogHandler(logging.Handler):
    def __init__(self, ros_logger: Any) -> None:
        super().__init__()
        self._ros_logger = ros_logger

    def emit(self, record: logging.LogRecord) -> None:
        # rclpy allows one severity per call site, so each severity has its own line.
        if record.levelno >= logging.ERROR:
            self._ros_logger.error(record.getMessage())
        elif record.levelno >= logging.WARNING:
            self._ros_logger.warning(record.getMessage())
        else:
            self._ros_logger.info(record.getMessage())


def run_node(name: str, activator: str) -> int:
    """Spin a node until a signal arrives or the stop event is set, and return the exit code.

    `activator` is the `module:function` that takes the node, the stop event and the configuration, and returns the
    context manager to spin in. It is imported here, so that a missing library is reported in one line.
    """
    stop_event, received_signals = StopEvent(), []
    # The handler appends to a list: `ros2 launch` can deliver SIGINT twice, and setting the event takes a lock.
    for signal_number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(signal_number, lambda number, _: received_signals.append(number))
    try:
        with ExitStack() as stack:
            import rclpy
            from rclpy.executors import SingleThreadedExecutor
            from rclpy.parameter import Parameter
            from rclpy.signals import SignalHandlerOptions

            from usv_derain.core.node_configuration import PIPELINE_NODE_NAMES
            from usv_derain.ros.arguments import load_configuration

            stack.enter_context(apply_large_frame_profile())
            try:
                rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
                stack.callback(rclpy.try_shutdown)
                # ROS applies the name remappings only when it creates a node, and the parameters depend on the name.
                node = rclpy.create_node(name, start_parameter_services=False, enable_rosout=False)
                node_name, handler = node.get_fully_qualified_name(), RosLogHandler(node.get_logger())
                node.destroy_node()
            except (RuntimeError, ValueError) as error:
                raise ConfigurationError(" ".join(str(error).split())) from None
            logger = logging.getLogger("usv_derain")
            logger.setLevel(logging.INFO)
            logger.addHandler(handler)
            logger.propagate = False
            stack.callback(logger.removeHandler, handler)
            if user_configuration := find_user_configuration():
                logger.info("using %s in place of the package's Fast DDS profile", user_configuration)
            configuration = load_configuration(sys.argv, node_name, name in PIPELINE_NODE_NAMES)
            overrides = [Parameter(key, value=value) for key, value in configuration.get_ros_flags().items()]
            is_managed = configuration.node_settings.lifecycle and name in PIPELINE_NODE_NAMES
            create_node = pkgutil.resolve_name(MANAGED_NODE_CLASS) if is_managed else rclpy.create_node
            node = create_node(name, parameter_overrides=overrides)
            stack.callback(node.destroy_node)
            executor = SingleThreadedExecutor()
            stack.callback(executor.shutdown)
            stack.enter_context(pkgutil.resolve_name(activator)(node, stop_event, configuration))
            stack.callback(stop_event.set)
            executor.add_node(node)
            while not (received_signals or stop_event.is_set()):
                executor.spin_once(0.1)
    except InputError as error:
        print(f"{name}: {error}", file=sys.stderr)
        return EXIT_CONFIGURATION_ERROR
    except ModuleNotFoundError as error:
        print(f"{name}: {sys.executable} cannot import {error.name}; run `usv-derain doctor`", file=sys.stderr)
        return EXIT_CONFIGURATION_ERROR
    finally:
        for signal_number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(signal_number, signal.SIG_IGN)
    return stop_event.exit_code
