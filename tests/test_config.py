import re
import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from debias_jax.config import load_settings, schema_keys
from debias_jax.errors import UserError
from debias_jax.runs.resolve import resolve
from debias_jax.runs.resume import locate

ROOT = Path(__file__).parents[1]


@pytest.mark.parametrize(
    "path", sorted((ROOT / "configs").glob("*.py")), ids=lambda path: path.stem
)
def test_every_preset_loads_and_demos_need_no_network(path):
    for preset in ("", ":small"):
        assert load_settings(f"{path}{preset}") == load_settings(f"{path.stem}{preset}")
    demo = load_settings(f"{path}:demo")
    encoder = [demo.transformer.encoder] if demo.model == "transformer" else []
    helpers = [demo.helpers.tagger] * (demo.bias == "ner")
    sources = [*demo.sources, *resolve(demo).architecture.sources, *encoder, *helpers]
    assert all("generated:" in source for source in sources)


@pytest.mark.parametrize(
    ("config", "overrides", "weight"),
    [
        ("squad_adv", {}, 2.0),
        ("hans_bert", {}, 0.03),
        ("vqa_cp", {}, 0.36),
        ("triviaqa_cp", {}, 0.4),
        ("triviaqa_cp", {"variant": "person"}, 0.2),
        ("hans_coattention", {}, 0.03),
        ("mnli_synthetic", {}, 0.01),
        ("mnli_synthetic:small", {"variant": "excluder"}, 0.005),
        ("mnli_synthetic", {"variant": "dependent"}, 0.005),
        ("mnli_synthetic", {"entropy_weight": "0.5", "variant": "dependent"}, 0.5),
    ],
)
def test_entropy_weights_default_to_table_7(config, overrides, weight):
    assert load_settings(config, overrides).entropy_weight == weight


def test_swapping_the_model_swaps_its_training_settings():
    assert (
        load_settings("hans_coattention", {"model": "transformer"}).train
        == load_settings("hans_bert").train
    )
    assert load_settings("hans_bert").train != load_settings("hans_coattention").train


def test_the_shifted_set_follows_the_dev_set():
    assert load_settings("mnli_synthetic", {"data.dev": "mine.tsv"}).data["ood"] == "mine.tsv"


def test_an_overlap_that_leaves_no_room_is_refused():
    assert resolve(load_settings("robust_qa", {"reader.overlap": 316}))
    with pytest.raises(UserError, match="overlap=317 leaves no room"):
        resolve(load_settings("robust_qa", {"reader.overlap": 317}))


def test_a_flag_can_add_a_data_set():
    settings = load_settings("robust_qa", {"data.train_mine": "a.json", "data.mine": "b.json"})
    assert settings.training_sources["mine"] == "a.json"
    assert settings.is_in_domain("mine")


def test_the_default_folder_follows_what_is_learned(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def folder(**overrides):
        return locate("quickstart", overrides, None)[0]

    assert folder() == folder(seed="0", **{"runtime.log_every": "7"}) != folder(seed="1")


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--config.metod=none", "Did you mean method?"),
        ("--config.data.trian=x", "Did you mean data.train?"),
        ("--config.method=product", "Did you mean bias_product?"),
        ("--config.train.batch_size=0", "config.train.batch_size=0 is not allowed"),
        ("--config.train.learning_rate=fast", "a valid number"),
        ("--config.bias=overlap", "Choose from: tfidf_filtered, tfidf"),
        ("--config.bidaf.dense_width=9", "need dense_width=32"),
        ("--config.shortcuts=postion", "Did you mean position?"),
        ("--config.variant=moe_base", "needs model=transformer"),
        ("--hosts=2", "--coordinator, --hosts and --host_index together"),
        ("--config.seed", "Write --config.seed=VALUE"),
        ("--config.data.train=nowhere.json", "nowhere.json: no such file"),
        ("--config=squad_adv:smal", "Did you mean small?"),
        ("--config=squad", "Did you mean squad_adv?"),
        ("--workdir=x", "specified multiple times"),
        ("--workdri=x", "Unknown option"),
    ],
)
def test_mistakes_exit_with_one_line(cli, tmp_path, flag, message):
    config = [] if flag.startswith("--config=") else ["--config=squad_adv:demo"]
    status, output, error = cli(f"--workdir={tmp_path}/run", *config, flag)
    assert (status, output) == (2, "")
    assert message in error.splitlines()[-1]
    assert not (tmp_path / "run").exists()


def test_a_key_that_is_given_twice_is_refused(cli):
    assert "given twice" in cli("--config=quickstart", "--config.seed=1", "--config.seed=2")[2]


def test_the_manual_lists_exactly_the_keys():
    listed = re.findall(
        r"^\| `([a-z][\w.]+)` ", (ROOT / "docs/configuration.md").read_text("utf-8"), re.M
    )
    assert sorted(key for key in listed if not key.startswith("data.")) == sorted(schema_keys())


def test_requirements_pin_what_pyproject_asks_for():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    lines = (ROOT / "requirements.txt").read_text().splitlines()
    pins = [Requirement(line) for line in lines if not line.startswith("#")]
    for wanted in map(
        Requirement, project["dependencies"] + project["optional-dependencies"]["dev"]
    ):
        versions = [
            next(iter(pin.specifier)).version
            for pin in pins
            if pin.name == canonicalize_name(wanted.name)
        ]
        assert versions, wanted
        assert all(version in wanted.specifier for version in versions), wanted


@pytest.mark.parametrize(
    "folder", ["/home/ann/parts", "/home/ann/parts/", "~/ann/parts", "../ann/parts"]
)
def test_a_portable_config_names_no_folder(folder):
    keys = {
        "data.train": folder,
        "transformer.encoder": folder,
        "shortcuts": [f"file:{folder}b.csv"],
    }
    portable = load_settings("quickstart", keys).portable()
    assert (portable.data["train"], portable.transformer.encoder) == ("parts", "parts")
    assert "ann" not in portable.shortcuts[0]
