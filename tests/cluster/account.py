"""A pretend AWS account: moto, with the real Terraform modules applied to it."""

import json
import os
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import boto3

ROOT = Path(__file__).parents[2]
TOOLS = ROOT / ".tools"
PROVIDER_FOR_MOTO = """
provider "aws" {
  s3_use_path_style           = true
  skip_requesting_account_id  = true
  skip_credentials_validation = true
}
"""
# moto is reached by plain HTTP, which this policy refuses.
WITHOUT_TLS_POLICY = 'resource "aws_s3_bucket_policy" "tls_only" { count = 0 }'


class Account:
    def __init__(self, folder, recording):
        assert TOOLS.exists(), "Run scripts/install-tools first."
        self.recording = recording
        self.infra = folder / "infra"
        local_files = shutil.ignore_patterns(".terraform*", "*.tfstate*", "*.tfvars")
        shutil.copytree(ROOT / "infra", self.infra, ignore=local_files)

        self.bucket = "results"
        (self.infra / "storage/http_override.tf").write_text(WITHOUT_TLS_POLICY)
        # The provider watches a lifecycle rule for a minute, long after the bucket is usable.
        self.storage_applied = ThreadPoolExecutor().submit(
            self.apply, "storage", {"bucket": self.bucket}
        )
        # moto has neither the Deep Learning AMI's parameter nor placement groups.
        images = admin("ec2").describe_images(Owners=["amazon"])["Images"]
        image = next(image for image in images if image["Architecture"] == "x86_64")
        admin("ssm").put_parameter(Name="/ami", Value=image["ImageId"], Type="String")
        variables = {
            "bucket": self.bucket,
            "instance_type": "g6.xlarge",
            "purchase": "spot",
            "ami_parameter": "/ami",
            "placement_group": False,
        }
        self.outputs = self.apply(".", variables)
        admin("s3").get_waiter("bucket_exists").wait(Bucket=self.bucket)

    def terraform(self, module, *arguments):
        quiet = {"CHECKPOINT_DISABLE": "1", "TF_CLI_CONFIG_FILE": os.devnull}
        done = subprocess.run(
            [TOOLS / "bin/terraform", *arguments],
            cwd=self.infra / module,
            env=os.environ | quiet | {"AWS_ACCESS_KEY_ID": "terraform"},
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def apply(self, module, variables):
        (self.infra / module / "terraform.tfvars.json").write_text(json.dumps(variables))
        (self.infra / module / "moto_override.tf").write_text(PROVIDER_FOR_MOTO)
        self.terraform(module, "init", f"-plugin-dir={TOOLS / 'plugins'}")
        self.terraform(module, "apply", "-auto-approve", "-no-color")
        outputs = json.loads((self.infra / module / "terraform.tfstate").read_text())["outputs"]
        return {name: output["value"] for name, output in outputs.items()}

    def machine_policy(self):
        role = self.outputs["machine_role"]
        return admin("iam").get_role_policy(RoleName=role, PolicyName="jobs")["PolicyDocument"]

    def operator_policy(self):
        arn = self.outputs["operator_policy_arn"]
        version = admin("iam").get_policy_version(PolicyArn=arn, VersionId="v1")
        return version["PolicyVersion"]["Document"]


def admin(service):
    """A client for the tests' own calls, which no policy is meant to cover."""
    return boto3.Session("admin", "admin").client(service)
