import pytest

from yelp_ray.common.errors import InputError
from yelp_ray.recipes import BUILT_IN, load_recipe, parse_settings


def with_settings(*assignments, recipe="default"):
    return load_recipe(recipe, parse_settings(assignments))


@pytest.mark.parametrize("name", BUILT_IN)
def test_any_recipe_takes_another_backbone(name):
    assert {member.backbone[0] for member in with_settings("backbone=ResNet-50", recipe=name).training_runs()} == {
        "resnet50"
    }


def test_settings_as_people_type_them():
    recipe = with_settings("learning-rate=1e-3", "patience=null", "backbone=resnet34, ResNeXt-50", " crops = 5")
    assert (recipe.learning_rate, recipe.patience, recipe.crops) == (0.001, None, 5)
    assert recipe.backbone == ["resnet34", "resnext50_32x4d"]


def test_vgg_s_is_replaced_and_says_so(caplog):
    assert with_settings("backbone=VGG-S").backbone == ["vgg11"]
    assert "VGG-11 takes its place" in caplog.text


@pytest.mark.parametrize(
    ("assignment", "message"),
    [
        ("learnig_rate=1", "unknown key 'learnig_rate'. Did you mean learning_rate"),
        ("stages=[{epoch: 2}]", "Did you mean epochs"),
        ("learning_rate=-1", "learning_rate=-1: Input should be greater than 0"),
        ("crops=3", "should be 1 or 5"),
        ("fold=10", "no fold 10"),
        ("crops", "key=value"),
        ("stages=[", "not valid YAML"),
    ],
)
def test_a_wrong_setting_is_refused(assignment, message):
    with pytest.raises(InputError, match=message):
        with_settings(assignment)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_builds_on_its_base(tmp_path, encoding):
    (tmp_path / "mine.yaml").write_text("base: paper\r\nlearning_rate: 3e-4\r\n", encoding)
    assert load_recipe(str(tmp_path / "mine.yaml")) == with_settings("learning_rate=0.0003", recipe="paper")


def test_a_key_given_twice_is_refused(tmp_path):
    (tmp_path / "mine.yaml").write_text("seed: 1\nseed: 2\n")
    with pytest.raises(InputError, match="seed is given twice"):
        load_recipe(str(tmp_path / "mine.yaml"))


def test_epoch_plans():
    def plan(recipe, businesses):
        return [(stage.image_size, 0 if stage.probe else stage.unfreeze) for stage, _ in recipe.epoch_plan(businesses)]

    stages = "stages=[{probe: true}, {image_size: 64, unfreeze: 0.5, epochs: 2}, {epochs: 9}]"
    assert plan(with_settings(stages), 600) == [(None, 0), (64, 0.5), (64, 0.5), *[(None, 1)] * 3]
    assert [len(plan(load_recipe(), businesses)) for businesses in (30, 450, 1500)] == [2, 3, 7]
    assert [len(plan(with_settings(f"epochs={epochs}"), 30)) for epochs in (0, 9)] == [1, 10]


def test_ensembles_have_independent_members():
    runs = with_settings("backbone=resnet18,resnet34", "runs=2", "seed=5").training_runs()
    assert [(*run.backbone, run.seed) for run in runs] == [
        ("resnet18", 5),
        ("resnet18", 6),
        ("resnet34", 5),
        ("resnet34", 6),
    ]
