"""Write models as ONNX, checked against torch."""

import argparse
from pathlib import Path

from usv_derain.core.errors import ConfigurationError
from usv_derain.core.output_files import reserve_outputs


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("models", nargs="*", metavar="MODEL", help="names or weights files (default: all shipped)")
    parser.add_argument(
        "--output", type=Path, default=Path("onnx"), help="a directory, or one .onnx file (default: onnx)"
    )
    parser.add_argument("--force", action="store_true", help="replace existing files")


def run_command(arguments: argparse.Namespace) -> None:
    from usv_derain.networks.weights_file import get_weights_path, list_shipped_models, read_weights
    from usv_derain.tools.export import export_model

    names, output = arguments.models or list_shipped_models(), arguments.output
    paths = [output if output.suffix == ".onnx" else output / f"{Path(name).stem}.onnx" for name in names]
    if len(set(paths)) < len(paths):
        raise ConfigurationError(f"{output}: two of {', '.join(names)} would be written to one file")
    models = [read_weights(name) for name in names]
    with reserve_outputs(paths, arguments.force, map(get_weights_path, names)):
        for weights, path in zip(models, paths, strict=True):
            print(f"wrote {path}; maximum difference from torch {export_model(weights, path):.1e}")
