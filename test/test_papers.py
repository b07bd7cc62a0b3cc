"""The papers' networks and losses against the published values and closed-form results."""

import math

import pytest
import torch
from safetensors.torch import save_file
from scenes import HAZE, RAIN, render_clear, save_image

from usv_derain.networks import dbcgan
from usv_derain.networks.descriptors import DESCRIPTORS
from usv_derain.networks.two_stage import TwoStageNet
from usv_derain.training import losses
from usv_derain.training.papers import PAPERS, find_published_split
from usv_derain.training.recipe import load_recipe

VGG_CONV_SHAPES = {0: (64, 3), 2: (64, 64), 5: (128, 64), 7: (128, 128), 10: (256, 128), 12: (256, 256), 14: (256, 256)}


def count_parameters(module):
    return sum(parameter.numel() for parameter in module.parameters())


def count_conv_parameters(module):
    return [count_parameters(layer) for layer in module.modules() if isinstance(layer, torch.nn.Conv2d)]


def write_doubling_vgg(path):
    """Write VGG16 weights in which each layer doubles the first channel and zeroes the others."""
    state = {}
    for index, shape in VGG_CONV_SHAPES.items():
        weight = torch.zeros(*shape, 3, 3)
        weight[0, 0, 1, 1] = 2
        state |= {f"features.{index}.weight": weight, f"features.{index}.bias": torch.zeros(shape[0])}
    save_file(state, path)
    return str(path)


def test_parameter_counts():
    generator = dbcgan.Generator()
    assert count_parameters(TwoStageNet()) == 447_726
    assert count_conv_parameters(generator.unet.middle[0]) == [590_080, 590_080]
    assert count_conv_parameters(generator.attention[1][0][0]) == [9_248, 9_248, 132, 160]
    assert round(count_parameters(generator) / 1e6, 1) == 32.4
    assert len(count_conv_parameters(dbcgan.Discriminator().body)) == 8


@pytest.mark.parametrize(
    ("paper", "row"), [(paper, row) for paper in PAPERS for row in PAPERS[paper].rows if row != "full"]
)
def test_every_ablation_differs_from_the_full_model_and_runs(paper, row):
    full, recipe = (load_recipe(PAPERS[paper].recipe, **overrides) for overrides in ({}, PAPERS[paper].rows[row]))
    if not recipe.network:
        assert recipe.loss != full.loss
        return
    network = DESCRIPTORS[recipe.model].build(**recipe.network)
    assert count_parameters(network) < count_parameters(DESCRIPTORS[recipe.model].build())
    assert network(torch.rand(1, 3, 32, 48)).shape == (1, 3, 32, 48)


def test_total_variation():
    assert losses.total_variation_loss(torch.tensor([[[[0.0, 1], [2, 4]]]])) == pytest.approx((4 + 9) / 2 + (1 + 4) / 2)


def test_perceptual_loss_uses_the_three_documented_layers(tmp_path):
    criterion = losses.PerceptualLoss(write_doubling_vgg(tmp_path / "vgg.safetensors"))
    loss = criterion(torch.full((1, 3, 8, 8), 0.6), torch.full((1, 3, 8, 8), 0.5))
    assert loss == pytest.approx((0.4**2 / 64 + 1.6**2 / 128 + 12.8**2 / 256) / 3, rel=1e-4)


def test_ms_ssim_of_two_constant_images_is_their_luminance_term():
    luminance = (2 * 0.6 * 0.2 + 1e-4) / (0.6**2 + 0.2**2 + 1e-4)
    loss = losses.ms_ssim_loss(torch.full((1, 3, 192, 192), 0.6), torch.full((1, 3, 192, 192), 0.2))
    assert loss == pytest.approx(1 - luminance**0.1333, abs=1e-3)


def test_adversarial_losses():
    real_logits = torch.tensor([math.log(4.0)])  # probability 0.8
    fake_logits = torch.tensor([math.log(1 / 3)])  # probability 0.25
    assert losses.discriminator_loss(real_logits, fake_logits) == pytest.approx(-math.log(0.8) - math.log(0.75))
    assert losses.generator_loss(fake_logits) == pytest.approx(-math.log(0.25))


@pytest.mark.parametrize("paper", PAPERS)
def test_the_total_loss_uses_the_published_weights(tmp_path, paper):
    from usv_derain.training.run import TASKS_BY_STAGE
    from usv_derain.training.sources import Sources

    recipe = load_recipe(PAPERS[paper].recipe, vgg=write_doubling_vgg(tmp_path / "vgg.safetensors"))
    sources = Sources(clear=[save_image(tmp_path / "a.png", render_clear())])
    task = TASKS_BY_STAGE[DESCRIPTORS[recipe.model].stage](recipe, torch.device("cpu"), sources, tmp_path)
    perceptual_loss = 16 * (0.4**2 / 64 + 1.6**2 / 128 + 12.8**2 / 256) / 3
    expected = 0.4**2 + 0.04 * perceptual_loss
    if "adversarial" in recipe.loss:
        torch.nn.init.zeros_(task.discriminator.head[-1].weight)
        torch.nn.init.zeros_(task.discriminator.head[-1].bias)
        expected = 0.4**2 / 2 + 0.001 * perceptual_loss + 0.2 * (1 - (0.2401 / 0.4001) ** 0.1333) + 0.005 * math.log(2)
    loss = task.compute_loss(torch.nn.Identity(), torch.full((1, 3, 192, 192), 0.6), torch.full((1, 3, 192, 192), 0.2))
    assert loss.item() == pytest.approx(expected, abs=3e-4)


def write_miniature_rain14000(directory):
    for split, scenes in (("training", (1, 2)), ("testing", (901,))):
        for scene in scenes:
            save_image(directory / f"{split}/ground_truth/{scene}.jpg", render_clear(scene)[150:214, :64])
            for variant in (1, 14):
                save_image(
                    directory / f"{split}/rainy_image/{scene}_{variant}.jpg",
                    RAIN(render_clear(scene), variant)[150:214, :64],
                )
    return directory


def test_published_layouts(tmp_path):
    training_pairs, test_pairs = find_published_split(write_miniature_rain14000(tmp_path / "rain"), 100)
    assert len(training_pairs) == 4
    assert [(rainy.name, clean.name) for rainy, clean in test_pairs] == [
        ("901_1.jpg", "901.jpg"),
        ("901_14.jpg", "901.jpg"),
    ]
    for scene in range(5, 12):
        for directory, names in (("flat", "{:02}_hazy.png {:02}_GT.png"), ("nested", "hazy/{}.png GT/{}.png")):
            for name in names.format(scene, scene).split():
                save_image(tmp_path / directory / name, HAZE(render_clear(), 0)[:32, :32])
    assert [clean.name for _, clean in find_published_split(tmp_path / "flat", 5)[0]] == ["05_GT.png", "06_GT.png"]
    assert [hazy.stem for hazy, _ in find_published_split(tmp_path / "nested", 5)[1]] == ["7", "8", "9", "10", "11"]


def test_reproduce_trains_and_evaluates_the_selected_rows(run_cli, tmp_path):
    data_directory = write_miniature_rain14000(tmp_path / "rain")
    flags = "--steps", 2, "--batch", 2, "--patch", 32, "--vgg", write_doubling_vgg(tmp_path / "vgg.safetensors")
    output = run_cli(
        "reproduce", "two-stage", data_directory, "--output", tmp_path / "out", "--rows", "full,dtdnet", *flags
    )
    assert "| full | " in output and "| dtdnet | " in output
    assert (tmp_path / "out/two-stage-dtdnet.safetensors").exists()
