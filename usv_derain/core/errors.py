"""Error types. The commands and nodes print them as one line, without a traceback."""


class InputError(ValueError):
    """An input that cannot be used. The message names the input and the cause."""


class ConfigurationError(InputError):
    """An invalid setting, flag, parameter file, recipe or output path."""


class FrameError(InputError):
    """An image or message that cannot be decoded, or whose size or type is unsupported."""


class RecordingError(InputError):
    """A bag, video, image directory or label set that cannot be read."""


class WeightsError(InputError):
    """A weights file, checkpoint or detector model that cannot be loaded."""
