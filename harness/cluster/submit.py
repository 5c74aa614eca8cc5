"""Check a job, put what it needs in the bucket, and only then start the machines."""

import logging
import os
import posixpath
import secrets
from datetime import UTC, datetime, timedelta

from harness import storage
from harness.cluster.groups import Groups
from harness.cluster.job import Job, JobFolder
from harness.cluster.package import code_files
from harness.cluster.settings import Cluster
from harness.config import Recipe
from harness.data.shards import Shards
from harness.errors import UserError
from harness.rundir import RunDir
from harness.training.preflight import prepare_run

log = logging.getLogger(__name__)


def submit(cluster: Cluster, recipe: Recipe, max_hours: float | None = None) -> Job:
    hours = max_hours or cluster.max_hours
    _check_recipe(recipe, hours)
    groups = Groups(cluster)
    _check_idle(cluster, groups)
    code = code_files(recipe)
    recipe = _move_to_bucket(cluster, recipe)
    _check_idle(cluster, groups)  # Preparing may have taken a while.

    now = datetime.now(UTC)
    job = Job(
        id=f"{now:%Y%m%d-%H%M%S}-{secrets.token_hex(2)}",
        recipe=recipe.model_dump(mode="json"),
        submitted=now,
        deadline=now + timedelta(hours=hours),
    )
    folder = JobFolder(cluster, job.id)
    for name, data in code.items():
        storage.write_bytes(storage.join(folder.code_url, name), data)
    folder.publish(job)

    log.info(
        f"Starting {cluster.nodes} x {cluster.instance_type} ({cluster.purchase}, "
        f"{cluster.nodes * cluster.gpus_per_node} GPUs in all) and a "
        f"{cluster.worker_instance_type} worker, for at most {hours:g} hours."
    )
    groups.worker.start(1)
    groups.nodes.start(cluster.nodes)
    return job


def _check_idle(cluster: Cluster, groups: Groups) -> None:
    if not groups.idle():
        raise UserError(
            f"The cluster {cluster.name!r} still has machines. Wait until `harness cluster status` "
            "shows none, or end the job with `harness cluster stop`."
        )


def _check_recipe(recipe: Recipe, hours: float) -> None:
    if (recipe.train.minutes or 0) >= hours * 60:
        raise UserError(
            f"train.minutes={recipe.train.minutes:g} does not fit in the job's {hours:g} hours. "
            "Raise --max-hours."
        )
    if recipe.model.family == "ngram":
        raise UserError("model.family=ngram has no use for GPUs. Run it with `harness train`.")
    if recipe.train.spot_url:
        raise UserError("train.spot_url is for other launchers: the agents watch. Leave it out.")
    if set(recipe.train.trackers) - {"tensorboard"}:
        raise UserError(
            f"train.trackers={recipe.train.trackers}: the nodes install only tensorboard. "
            "Remove the others."
        )
    for key, value in recipe.model.model_dump(exclude={"family"}).items():
        if isinstance(value, str) and os.path.exists(os.path.join(value, "config.json")):
            raise UserError(
                f"model.{key}={value} is a model on this machine, which the nodes cannot read. "
                "Give its name on Hugging Face."
            )


def _move_to_bucket(cluster: Cluster, recipe: Recipe) -> Recipe:
    """The recipe for the nodes. Preparing here checks every row, and keeps GPUs from waiting."""
    moved = recipe.model_copy(deep=True)
    moved.run.dir = _run_url(cluster, str(recipe.run.dir))
    if (earlier := recipe.train.init_from) and not earlier.startswith(f"{cluster.url}/"):
        raise UserError(
            f"Nodes cannot read train.init_from={earlier}. Export it to {cluster.url}/runs/NAME."
        )
    moved, shards = prepare_run(moved, RunDir(moved.run.dir))
    moved.data.shards = _readable_url(cluster, shards)
    moved.data.path = moved.data.valid = None
    moved.evaluate.inline, moved.train.automatic = False, []
    return moved


def _run_url(cluster: Cluster, run_dir: str) -> str:
    if run_dir.startswith(f"{cluster.url}/"):
        return storage.absolute(run_dir)
    relative = posixpath.normpath(run_dir)
    if "://" in run_dir or relative.startswith(("/", ".", "~")):
        raise UserError(
            f"run.dir={run_dir} is outside the cluster's bucket. Give a URL under {cluster.url}/, "
            "or a relative path such as runs/first."
        )
    return storage.join(cluster.url, relative)


def _readable_url(cluster: Cluster, shards: Shards) -> str:
    """The shards' own address if the machines may read it, or else that of a copy."""
    buckets = [cluster.bucket, *cluster.data_buckets]
    if f"{shards.url}/".startswith(tuple(f"s3://{bucket}/" for bucket in buckets)):
        return shards.url
    copy = Shards(storage.join(cluster.url, "shards", shards.manifest.digest[:16]))
    if not copy.exists():
        log.info("Copying %s to %s", shards.url, copy.url)
        for shard in shards.manifest.train + shards.manifest.valid:
            data = storage.read_bytes(storage.join(shards.url, shard.file))
            storage.write_bytes(storage.join(copy.url, shard.file), data)
        copy.commit(shards.vocabulary, shards.manifest)
    return copy.url
