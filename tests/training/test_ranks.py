"""The same recipe gives the same model on any layout of ranks."""

import shutil

import pytest

from harness.rundir import RunDir
from tests import tiny

pytestmark = pytest.mark.slow

ADAMW = ["train.optimizer=adamw", "train.steps=20", "train.micro_tokens=96"]
COUNTED = ["train.counted_pairs=2000", "train.counted_contexts=1000"]
MUON = ["train.steps=20", "train.micro_tokens=96", *COUNTED]
FAMILY_STEPS = ["train.steps=4", "train.optimizer=adamw"]
STAGES = [0, 1, 2, 3]
LOWER = {
    "bf16": ["train.precision=bf16", "train.activation_checkpointing=true", "train.feedback=0.1"],
    "fp16": ["train.precision=fp16"],
    "offload": ["train.offload=true"],
}


def rows():
    """Texts of 3 and of 300 tokens, in one shard."""
    return tiny.reviews() + [
        {"name": "Cy soup", "stars": "3", "text": "fine" + f" {word}" * 299}
        for word in tiny.FILLERS
    ]


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("layouts")
    tiny.table(folder / "train.csv", rows())

    def job(name, *more):
        return tiny.settings(folder, *more, name=name)

    def halfway(name, whole):
        """The unbroken run as it stood at step 10."""
        shutil.copytree(folder / whole, folder / name)
        shutil.rmtree(max((folder / name / "checkpoints").iterdir()))

    every = "train.checkpoint_every=10"
    tiny.train(folder, *ADAMW, every, "train.micro_tokens=16384", name="adamw")
    tiny.train(folder, *MUON, every, name="muon")
    two = []
    for stage in STAGES:
        zero = f"train.zero={stage}"
        two += [
            job(f"adamw-{stage}", *ADAMW, zero, every),
            job(f"muon-{stage}", *MUON, zero, every),
        ]
        two += [job(f"{f}-{stage}", *FAMILY_STEPS, *tiny.SIZES[f], zero) for f in tiny.NEURAL]
        two += [
            job(f"{n}-{stage}", *MUON, *o, zero)
            for n, o in LOWER.items()
            if stage or n != "offload"
        ]
    tiny.train_on_ranks(2, *two)

    three = [job("adamw-three", *ADAMW)]
    for optimizer, options in [("adamw", ADAMW), ("muon", MUON)]:
        for stage in STAGES:
            halfway(f"{optimizer}-moved-{stage}", f"{optimizer}-{3 - stage}")
            three.append(job(f"{optimizer}-moved-{stage}", *options, f"train.zero={stage}"))
    tiny.train_on_ranks(3, *three)
    return folder


def gap(runs, one, other):
    found = abs(tiny.held_out_bits(runs / one) - tiny.held_out_bits(runs / other))
    print(f"{one} and {other} differ by {found:.1e} bits per byte")
    return found


@pytest.mark.parametrize("layout", [*STAGES, "three"])
def test_layouts_agree_with_one_big_batch(runs, layout):
    assert gap(runs, "adamw", f"adamw-{layout}") < 1e-4
    alone, shared = (RunDir(runs / name).metrics() for name in ("adamw", f"adamw-{layout}"))
    assert [row["learning_rate"] for row in shared] == [row["learning_rate"] for row in alone]
    # Every validation row is counted once.
    assert shared[-1]["valid_loss"] == pytest.approx(alone[-1]["valid_loss"], abs=1e-4)
    assert shared[0]["gradient_norm"] == pytest.approx(alone[0]["gradient_norm"], rel=1e-3)


@pytest.mark.parametrize("stage", STAGES)
def test_muon_agrees_too(runs, stage):
    assert gap(runs, "muon", f"muon-{stage}") < 1e-5


@pytest.mark.parametrize("stage", STAGES[1:])
def test_zero_divides_the_optimizer_state(runs, stage):
    whole, part = (
        RunDir(runs / name).metrics()[-1]["optimizer_bytes"] for name in ("adamw", f"adamw-{stage}")
    )
    print(f"Under ZeRO {stage} a rank holds {part / whole:.1%} of the optimizer's state")
    assert part / whole == pytest.approx(1 / 2, abs=0.02)


@pytest.mark.parametrize("stage", STAGES)
@pytest.mark.parametrize(("optimizer", "tolerance"), [("adamw", 1e-4), ("muon", 1e-4)])
def test_a_run_resumes_on_other_ranks_and_another_stage(runs, optimizer, tolerance, stage):
    assert gap(runs, optimizer, f"{optimizer}-moved-{stage}") < tolerance


@pytest.mark.parametrize("family", tiny.NEURAL)
def test_every_family_works_under_every_stage(runs, family):
    assert max(gap(runs, f"{family}-0", f"{family}-{stage}") for stage in STAGES[1:]) < 1e-3


@pytest.mark.parametrize("option", LOWER)
def test_lower_precision_and_offload_train_as_well(runs, option):
    assert max(gap(runs, "muon", run.name) for run in runs.glob(f"{option}-*")) < 0.1
