"""A cluster's description, which Terraform leaves in an SSM parameter (infra/main.tf)."""

from pydantic import BaseModel

from harness.cluster import aws
from harness.errors import UserError


class Cluster(BaseModel, frozen=True):
    name: str
    bucket: str
    data_buckets: list[str]
    nodes: int
    gpus_per_node: int
    instance_type: str
    worker_instance_type: str
    purchase: str
    node_group: str
    worker_group: str
    log_group: str
    max_hours: float
    idle_minutes: float

    @property
    def url(self) -> str:
        return f"s3://{self.bucket}"


def find_cluster(name: str) -> Cluster:
    ssm = aws.client("ssm")
    try:
        parameter = ssm.get_parameter(Name=f"/textgen-harness/{name}")["Parameter"]
    except ssm.exceptions.ParameterNotFound:
        raise UserError(
            f"There is no cluster named {name!r} in {ssm.meta.region_name}. Run `terraform apply` "
            "in infra/, or set --name and AWS_DEFAULT_REGION to those of the cluster you made."
        ) from None
    return Cluster.model_validate_json(parameter["Value"])
