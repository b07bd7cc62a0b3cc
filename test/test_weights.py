import numpy as np
import pytest
import torch
from safetensors import safe_open
from safetensors.torch import save_file
from scenes import get_boxes, get_seascape, matches_all_boxes, render_clear

from usv_derain import InputError, Pipeline
from usv_derain.networks.quantization import round_kernel
from usv_derain.networks.weights_file import WEIGHTS_DIRECTORY, list_shipped_models, read_weights


@pytest.mark.parametrize("name", list_shipped_models())
def test_shipped_files_name_their_architecture_and_format(name):
    with safe_open(WEIGHTS_DIRECTORY / f"{name}.safetensors", "pt") as file:
        assert (file.metadata()["architecture"], file.metadata()["format_version"]) == (name, "1")


def test_the_architecture_of_a_state_dict_without_metadata_is_inferred(tmp_path):
    save_file(dict(read_weights("streak-base").state), tmp_path / "bare.safetensors")
    assert read_weights(str(tmp_path / "bare.safetensors"), "derain").architecture == "streak-base"


@pytest.mark.parametrize(
    ("tensors", "metadata", "expected_message"),
    [
        (None, None, "not a readable"),
        ({"a": torch.ones(1)}, None, "architecture"),
        ({"a": torch.ones(1)}, {"architecture": "streak-small"}, "do not fit"),
        ({"a": torch.ones(1)}, {"architecture": "veil"}, "cannot be used for the derain stage"),
        ({"a": torch.ones(1)}, {"format_version": "2"}, "newer usv_derain"),
        ({"a": torch.tensor([torch.nan])}, {"architecture": "streak-small"}, "NaN"),
    ],
)
def test_the_error_for_an_invalid_file_names_the_file_and_the_cause(tmp_path, tensors, metadata, expected_message):
    path = tmp_path / "bad.safetensors"
    if tensors:
        save_file(tensors, path, metadata)
    else:
        path.write_text("version https://git-lfs")
    with pytest.raises(InputError, match=rf"derain_model: .*bad\.safetensors.*{expected_message}"):
        Pipeline(derain_model=path)


def test_gptq_has_a_lower_output_error_than_rounding_to_nearest():
    torch.manual_seed(0)
    inputs = (torch.randn(40, 3) @ torch.randn(3, 500) + 0.05 * torch.randn(40, 500)).double()
    kernel = torch.randn(8, 40).double()
    rounded, step = round_kernel(kernel.clone(), inputs @ inputs.T)
    baseline = (kernel / step[:, None]).round() * step[:, None]
    assert torch.allclose(rounded / step[:, None], (rounded / step[:, None]).round())
    assert ((rounded - kernel) @ inputs).norm() < 0.5 * ((baseline - kernel) @ inputs).norm()


def test_export_writes_every_model_and_ultralytics_reads_the_detector(run_cli, tmp_path):
    onnxruntime = pytest.importorskip("onnxruntime")
    run_cli("export", "--output", tmp_path)
    assert {path.stem for path in tmp_path.iterdir()} == set(list_shipped_models())
    rgb = np.random.default_rng(0).random((1, 3, 301, 403), np.float32)
    with torch.no_grad():
        expected = read_weights("veil").build_network()(torch.from_numpy(rgb)).clamp(0, 1).numpy()
    actual = onnxruntime.InferenceSession(tmp_path / "veil.onnx").run(None, {"images": rgb})[0]
    assert np.abs(actual - expected).max() < 2e-3
    result = Pipeline(stages="detect", detector_model=tmp_path / "ship-n.onnx")(render_clear())
    assert matches_all_boxes(get_boxes(result), get_seascape().get_boxes(0))
    assert "--force" in run_cli("export", "veil", "--output", tmp_path, code=2)


@pytest.mark.parametrize(("start", "end"), [(0.5, 1), (0.3, 0.4)])
def test_a_partly_zeroed_file_is_refused(tmp_path, start, end):
    data = np.fromfile(WEIGHTS_DIRECTORY / "veil.safetensors", np.uint8)
    data[int(start * len(data)) : int(end * len(data))] = 0
    data.tofile(tmp_path / "veil.safetensors")
    with pytest.raises(InputError, match="damaged"):
        read_weights(str(tmp_path / "veil.safetensors"))
