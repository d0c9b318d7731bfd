import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch
import torchvision
from helpers import openvino_in_fp32

from yelp_ray.api.demo_data import draw_photo
from yelp_ray.common.errors import InputError
from yelp_ray.recipes import load_recipe
from yelp_ray.train.int8_check import CheckSample, check_int8
from yelp_ray.vision import backbones, openvino_export, schedules
from yelp_ray.vision.engine import DecodingPipeline
from yelp_ray.vision.heat_maps import heat_maps
from yelp_ray.vision.images import decode
from yelp_ray.vision.network import PhotoClassifier, ScoringNetwork, five_crops, to_safetensors
from yelp_ray.vision.openvino_engine import OpenVinoEngine, read_graph
from yelp_ray.vision.sizes import scoring_size
from yelp_ray.vision.step import Learner, masked_loss
from yelp_ray.vision.torch_engine import TorchEngine

CPU = torch.device("cpu")
TRUTH = 1.0 * (np.random.default_rng(0).random((24, 9)) < 0.5).astype(np.float32)
JPEGS = [draw_photo(labels == 1, np.random.default_rng(n)) for n, labels in enumerate(TRUTH)]

# The largest difference in a probability, and the smallest cosine between embeddings. docs/architecture.md states them.
FP32, BF16, INT8 = (1e-3, 0.9999), (0.03, 0.98), (0.15, 0.9)


def pretrained(name, size):
    torch.manual_seed(0)
    classifier = PhotoClassifier.named(name, size, 9)
    classifier.backbone.load_state_dict(backbones.download_backbone(name, size).state_dict())
    return classifier


def scoring_network(classifier, size, crops=1):
    return ScoringNetwork([classifier], torch.ones(1, 9), size, crops)


def learner(classifier, **options):
    keys = {"unfreeze": 1, "head_rate_factor": 10, "weight_decay": 0, "update_batch_norm": True} | options
    started = Learner(classifier, **keys)
    started.start_epoch()
    return started


def assert_agree(ours, reference, tolerance):
    assert np.abs(ours[0] - reference[0]).max() < tolerance[0]
    assert (ours[1] * reference[1]).sum(axis=1).min() > tolerance[1]


def run_openvino(graph, images):
    return OpenVinoEngine(read_graph(*openvino_export.serialise(graph)), threads=2)(images)


@pytest.mark.parametrize(("name", "crops"), [("resnet18", 5), ("resnet50_clip.openai", 1)])
def test_openvino_agrees_with_torch(name, crops):
    network, images = scoring_network(pretrained(name, 96), 96, crops), decode(JPEGS[:6], scoring_size(96, crops))
    graph, reference = openvino_export.convert(network), TorchEngine(network, CPU, 4)(images)
    assert_agree(run_openvino(graph, images), reference, BF16 if torch.cpu._is_avx512_bf16_supported() else FP32)
    with openvino_in_fp32():
        assert_agree(run_openvino(graph, images), reference, FP32)


def test_a_photos_scores_do_not_depend_on_its_batch():
    graph = openvino_export.convert(scoring_network(pretrained("resnet18", 32), 32))
    engine, images = OpenVinoEngine(graph, threads=2), decode(JPEGS, 32)
    for together, apart in zip(engine(images), engine(images[17:20]), strict=True):
        np.testing.assert_allclose(together[17:20], apart, atol=1e-6)
    with ThreadPoolExecutor(4) as threads:
        from_threads = np.concatenate([embeddings for _, embeddings in threads.map(engine, images[:, None])])
    np.testing.assert_allclose(from_threads, together, atol=1e-6)


def test_int8_agrees_with_torch_and_the_check_catches_one_that_does_not():
    network, images = scoring_network(pretrained("resnet18", 96), 96), decode(JPEGS, 96)
    graph = openvino_export.convert(network)
    quantised = openvino_export.quantise(graph, images[:16])
    assert "FakeQuantize" in {op.get_type_name() for op in quantised.get_ops()}
    assert_agree(run_openvino(quantised, images[16:]), TorchEngine(network, CPU, 8)(images[16:]), INT8)

    for rough, exact in zip(run_openvino(quantised, images[:16]), run_openvino(graph, images[:16]), strict=True):
        assert np.abs((rough - exact).mean(axis=0)).mean() < 0.3 * np.abs(rough - exact).mean()

    sample = CheckSample(images, np.arange(24), TRUTH, np.arange(24))
    assert check_int8(graph, graph, sample, "embedding")["passed"]
    calibrated_on_nothing = openvino_export.quantise(graph, np.full_like(images[:2], 118))
    assert not check_int8(graph, calibrated_on_nothing, sample, "embedding")["passed"]


@pytest.mark.parametrize("name", ["GoogLeNet", "VGG-S", "VGG-19", "ResNet-34", "ResNet-50", "ResNet-101", "ResNeXt-50"])
def test_every_named_backbone_takes_a_step_and_scores(name):
    torch.manual_seed(0)
    classifier = PhotoClassifier.named(load_recipe(settings={"backbone": name}).backbone[0], 64, 9)
    first_layer = next(classifier.backbone.parameters())
    before, images = first_layer.detach().clone(), decode(JPEGS[:2], 64)
    assert learner(classifier).step(images, TRUTH[:2], 1e-5).isfinite()
    assert not first_layer.equal(before)

    probabilities, embeddings = TorchEngine(scoring_network(classifier, 64), CPU, 2)(images)
    assert probabilities.shape == (2, 9) and ((probabilities >= 0) & (probabilities <= 1)).all()
    assert np.linalg.norm(embeddings, axis=1) == pytest.approx(1)


def test_a_transformer_is_resized_with_its_weights():
    name = "vit_small_patch14_dinov2.lvd142m"
    classifier, images = pretrained(name, 56), decode(JPEGS[:2], 56)
    assert classifier(torch.from_numpy(images))[1].shape == (2, 384)
    maps = heat_maps(scoring_network(classifier, 56), images[0], np.eye(9), of_embedding=False)
    assert maps.shape == (9, 4, 4) and maps.std(axis=(1, 2)).all()


def test_googlenet_takes_the_weights_that_torchvision_downloads(monkeypatch):
    published = torchvision.models.googlenet(init_weights=False).state_dict()
    monkeypatch.setattr(torchvision.models.GoogLeNet_Weights, "get_state_dict", lambda *_, **__: published)
    loaded = backbones.download_backbone("googlenet", 64).state_dict()
    assert loaded.keys() == backbones.create_backbone("googlenet", 64).state_dict().keys()
    assert loaded["conv2.conv.weight"].equal(published["conv2.conv.weight"])


def test_local_weights_load_whole_or_not_at_all(tmp_path):
    original = torchvision.models.googlenet(init_weights=False).state_dict()
    torch.save(original, tmp_path / "googlenet.pth")
    for file, content in (
        ("g.pth", (tmp_path / "googlenet.pth").read_bytes()),
        ("g.safetensors", to_safetensors(original)),
    ):
        loaded = backbones.backbone_from_file("googlenet", 224, file, content).state_dict()
        assert all(weight.equal(original[key]) for key, weight in loaded.items())

    del original["conv2.conv.weight"]
    with pytest.raises(InputError, match="lacks 1 of the weights"):
        backbones.backbone_from_file("googlenet", 224, "g.safetensors", to_safetensors(original))
    with pytest.raises(InputError, match="does not hold weights"):
        backbones.backbone_from_file("googlenet", 224, "g.pth", b"<html>")
    with pytest.raises(InputError, match="Unknown backbone 'resnet51'"):
        backbones.download_backbone("resnet51", 224)


@pytest.mark.parametrize("unfreeze", [0, 0.5])
def test_frozen_layers_stay_and_the_head_moves_faster(unfreeze):
    classifier = pretrained("resnet18", 64)
    before = {name: x.clone() for name, x in classifier.state_dict().items()}
    learner(classifier, unfreeze=unfreeze).step(decode(JPEGS[:4], 64), TRUTH[:4], 1e-4)
    moved = {name: (x - before[name]).abs().max().item() for name, x in classifier.state_dict().items()}
    assert moved["backbone.conv1.weight"] == moved["backbone.bn1.running_mean"] == 0
    assert moved["backbone.layer4.1.conv2.weight"] == pytest.approx(1e-4 if unfreeze else 0, rel=0.01)
    assert moved["head.weight"] == pytest.approx(1e-3, rel=0.01)


def test_the_loss_is_summed_over_known_labels():
    truth = torch.tensor([[1, 0, torch.nan], [1, 1, 1]])
    assert masked_loss(torch.zeros(2, 3), truth).item() == pytest.approx(2.5 * np.log(2))


@pytest.mark.parametrize("engine", ["torch", "openvino"])
def test_the_pipeline_reuses_its_buffers_and_mixes_up_no_photo(engine):
    network = ScoringNetwork([PhotoClassifier(pretrained("resnet18", 32).backbone, 32, 0)], torch.ones(1, 0), 32, 1)
    engine = TorchEngine(network, CPU, 3) if engine == "torch" else OpenVinoEngine(openvino_export.convert(network), 1)
    pipeline = DecodingPipeline(engine, 32, threads=3)
    for size in (3, 2):  # more batches than buffers, and then part-filled ones
        probabilities, embeddings = pipeline(JPEGS[start : start + size] for start in range(0, 24, size))
        np.testing.assert_allclose(embeddings, engine(decode(JPEGS, 32))[1], atol=1e-5)
        assert probabilities.shape == (24, 0)


@pytest.mark.parametrize("has_compiler", [True, False])
def test_compiling_changes_no_score_and_may_fail(monkeypatch, has_compiler):
    def backend(graph, _):
        if not has_compiler:
            raise OSError("no C compiler")
        return graph

    torch.compiler.reset()
    monkeypatch.setattr(torch, "compile", partial(torch.compile, backend=backend))
    classifier = PhotoClassifier.named("test_resnet", 32, 9)
    engine, images = TorchEngine(scoring_network(classifier, 32), CPU, 4), decode(JPEGS[:4], 32)
    before = engine(images)
    assert engine.compile(32) == has_compiler
    assert_agree(engine(images), before, FP32)


@pytest.mark.parametrize("name", ["resnet18", "resnet50_clip.openai"])
def test_a_heat_map_points_at_what_the_score_is_about(name):
    network, cue = scoring_network(pretrained(name, 160), 160), decode(JPEGS[:1], 56)[0]
    plain, cued = np.full((2, 160, 160, 3), 120, np.uint8)
    cued[8:64, -64:-8] = cue
    with torch.no_grad():
        direction = network(torch.from_numpy(np.stack([plain, cued])))[1].diff(dim=0).T.numpy()
    [heat] = heat_maps(network, cued, direction, of_embedding=True)
    row, column = np.unravel_index(heat.argmax(), heat.shape)
    assert heat.shape == (5, 5) and row < 2 < column


def test_five_crops_are_the_corners_and_the_centre():
    crops = five_crops(torch.arange(16).reshape(1, 4, 4, 1), 2)
    assert crops[:, 0, 0, 0].tolist() == [0, 2, 8, 10, 5]


def test_schedules():
    assert [schedules.cosine(progress) for progress in (0.05, 0.1, 0.55, 1)] == pytest.approx([0.5, 1, 0.5, 0])
    assert [schedules.inv(step) for step in (0, 10_000)] == pytest.approx([1, 2**-0.75])


def test_vision_and_its_benchmark_run_on_a_bare_gpu_machine():
    absent = "ray", "deltalake", "openvino", "nncf", "pydantic", "pandas", "typer"
    script = Path(__file__).parents[2] / "benchmarks/gpu.py"
    start = f"import runpy, sys; sys.modules.update(dict.fromkeys({absent}))"
    options = ["--device=cpu", "--backbone=resnet10t", "--size=32", "--batch-size=4", "--batches=2"]
    command = [sys.executable, "-c", f"{start}; runpy.run_path({str(script)!r}, run_name='__main__')", *options]
    output = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    assert "cosine 1.00000" in output and "| scoring |" in output and "| training |" in output
