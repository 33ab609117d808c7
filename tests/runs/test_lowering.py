"""The demos' steps, lowered for accelerators. That needs no compiler, no chip and no network."""

from pathlib import Path

import jax
import pytest
from jax._src.cudnn import fused_attention_stablehlo

from debias_jax.config import load_settings
from debias_jax.runs import compile
from debias_jax.training.devices import Devices

CONFIGS = sorted(path.stem for path in (Path(__file__).parents[2] / "configs").glob("*.py"))
ONE_OF_EACH_MODEL = "hans_bert", "hans_coattention", "robust_qa", "squad_adv", "vqa_cp"
FUSED = {"transformer.fused_attention": True, "transformer.dropout": 0}


@pytest.fixture(autouse=True)
def _offline(monkeypatch):
    for function in ("getaddrinfo", "socket.connect"):
        monkeypatch.setattr(f"socket.{function}", lambda *_, **__: pytest.fail("It went online."))


def dry_run_of(config, keys):
    """A fifth of a demo, in bfloat16 and in an accelerator's shapes."""
    settings = load_settings(f"{config}:demo", {"train.dtype": "bfloat16", **keys})
    sources = settings.training_sources.values()
    unscored = [*settings.evaluation_sources][1:]
    settings = settings.with_keys(
        {f"data.{name}": None for name in unscored}
        | {f"data.{name}": f"{s}[:20%]" for name, s in settings.data.items() if s in sources}
    )
    devices = Devices(2)
    devices.platform = "gpu"
    return compile.untrained_run(settings, devices, None)


def traced_steps(config, keys):
    """The steps of training and of prediction."""
    workloads = compile.workloads_of(dry_run_of(config, keys))
    return [jax.jit(work.function).trace(*work.arguments[0]) for work in workloads]


def lowered(step, *platforms):
    return step.lower(lowering_platforms=platforms).as_text()


@pytest.mark.parametrize("config", [name for name in CONFIGS if name not in ONE_OF_EACH_MODEL])
def test_the_other_demos_are_ready_to_train_with_no_network(config):
    assert dry_run_of(config, {}).trainer.steps > 0


@pytest.mark.slow
@pytest.mark.parametrize("config", ONE_OF_EACH_MODEL)
def test_a_config_lowers_for_gpus_and_tpus_without_the_cpus_tricks(config):
    training, prediction = (lowered(step, "cuda", "tpu") for step in traced_steps(config, {}))
    assert "all_reduce" in training
    assert "optimization_barrier" not in training
    assert "xbf16>" in prediction


@pytest.mark.parametrize(
    ("backend", "platform", "pack"),
    [
        ("gpu", "cuda", True),
        pytest.param("gpu", "cuda", False, marks=pytest.mark.slow),
        pytest.param("tpu", "tpu", True, marks=pytest.mark.slow),
    ],
)
def test_fused_attention_calls_cudnn_on_a_gpu_alone(backend, platform, pack, monkeypatch):
    monkeypatch.setattr(jax, "default_backend", lambda: backend)
    monkeypatch.setattr(fused_attention_stablehlo, "check_cudnn_version", lambda: 91_100)
    training, prediction = traced_steps("hans_bert", FUSED | {"runtime.pack": pack})
    calls = ["__cudnn$fmha" in lowered(step, platform) for step in (training, prediction)]
    assert calls == [backend == "gpu"] * 2
