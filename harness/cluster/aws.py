"""AWS clients, and AWS's refusals as messages for the user."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import boto3
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError, NoRegionError

from harness.errors import UserError

AWS_ERRORS = (BotoCoreError, ClientError)


def client(service: str) -> Any:
    config = Config(retries={"mode": "standard", "max_attempts": 5})
    return boto3.client(service, config=config)


@contextmanager
def explained_errors() -> Iterator[None]:
    try:
        yield
    except NoRegionError:
        raise UserError("No AWS region is set. Set AWS_DEFAULT_REGION to the cluster's.") from None
    except AWS_ERRORS as error:
        raise UserError(
            f"AWS did not carry out a request: {error}. Check the connection, and that your "
            "credentials have the policy in `terraform output operator_policy_arn`."
        ) from None
