import zipfile
from io import BytesIO

import pytest
from packaging.requirements import Requirement

from harness import storage
from harness.cluster.package import code_files
from harness.cluster.settings import find_cluster
from harness.cluster.submit import submit
from harness.errors import UserError
from harness.recipe import load_recipe
from harness.rundir import RunDir


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("data.path=missing.csv", "no table at missing.csv"),
        ("data.path=late-mistake.csv", "row 3002"),
        ("run.dir=/home/me/run", "outside the cluster's bucket"),
        ("run.dir=s3://another/run", "outside the cluster's bucket"),
        ("train.minutes=90", "--max-hours"),
        ("train.trackers=[wandb]", "only tensorboard"),
        ("model.image_backbone=my-model", "on this machine"),
    ],
)
def test_a_mistake_is_refused_before_a_job_exists(cluster, tmp_path, monkeypatch, setting, message):
    monkeypatch.chdir(tmp_path)
    rows = "".join(f"Cafe {i},3,Good {i}\n" for i in range(3000))
    (tmp_path / "late-mistake.csv").write_text(f"name,stars,text\n{rows}a,1,too,many\n")
    storage.write_json("my-model/config.json", {})

    with pytest.raises(UserError, match=message):
        submit(cluster, load_recipe(["recipe=transformer", setting]))
    assert storage.names(cluster.url) == []


def test_a_run_of_another_model_is_not_resumed(cluster):
    stored = load_recipe(["recipe=transformer", "model.width=64"])
    RunDir(f"{cluster.url}/runs/old").write_record(recipe=stored.model_dump(mode="json"))
    with pytest.raises(UserError, match="width=64"):
        submit(cluster, load_recipe(["recipe=transformer", "model.width=32", "run.dir=runs/old"]))


def test_a_run_on_other_data_is_not_resumed(cluster, tmp_path):
    rows = "".join(f"Cafe {i},3,Good {i}\n" for i in range(100))
    (tmp_path / "new.csv").write_text(f"name,stars,text\n{rows}")
    data = [f"data.path={tmp_path}/new.csv", f"data.shards={tmp_path}/shards"]
    recipe = load_recipe(["recipe=transformer", "run.dir=runs/old", *data])
    RunDir(f"{cluster.url}/runs/old").write_record(recipe=recipe.model_dump(mode="json"), data="0")
    with pytest.raises(UserError, match="other data"):
        submit(cluster, recipe)


def test_a_missing_cluster_names_the_region(s3):
    with pytest.raises(UserError, match="no cluster named 'other' in us-east-1"):
        find_cluster("other")


def test_the_code_is_a_wheel_with_recipes_and_portable_pins():
    files = code_files(load_recipe(["recipe=transformer", "train.zero=2"]))

    wheel, extras = files["requirements.txt"].decode().removeprefix("./").split("[")
    assert extras == "deepspeed]\n"
    packed = zipfile.ZipFile(BytesIO(files[wheel])).namelist()
    assert {"harness/run.py", "harness/recipes/transformer.yaml"} <= set(packed)
    pins = map(Requirement, files["constraints.txt"].decode().splitlines())
    (torch,) = next(pin.specifier for pin in pins if pin.name == "torch")
    assert torch.operator == "==" and "+" not in torch.version
