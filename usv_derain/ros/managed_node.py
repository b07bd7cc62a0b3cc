"""The lifecycle node that `lifecycle:=true` selects."""

import logging
from collections.abc import Callable
from typing import Any

from rclpy.lifecycle import LifecycleNode, TransitionCallbackReturn

from usv_derain.core.errors import InputError

log = logging.getLogger(__name__)


class ManagedNode(LifecycleNode):
    """Runs `transitions[name]` for each transition. rclpy would hide an exception, so this logs it."""

    transitions: dict[str, Callable[[], None]]

    def on_configure(self, _: Any) -> Any:
        return self._run_transition("configure")

    def on_activate(self, _: Any) -> Any:
        return self._run_transition("activate")

    def on_deactivate(self, _: Any) -> Any:
        return self._run_transition("deactivate")

    def on_cleanup(self, _: Any) -> Any:
        return self._run_transition("cleanup")

    def on_shutdown(self, _: Any) -> Any:
        return self._run_transition("cleanup")

    def _run_transition(self, name: str) -> Any:
        try:
            self.transitions[name]()
        except Exception as error:
            log.error("%s failed: %s", name, error if isinstance(error, InputError) else repr(error))
            return TransitionCallbackReturn.FAILURE
        return TransitionCallbackReturn.SUCCESS
