terraform {
  required_version = ">= 1.9"

  required_providers {
    aws = {
      source  = "hashicorp/aws"
      version = "~> 6.46"
    }
  }
}

# The region comes from AWS_DEFAULT_REGION or the profile, as it does for `harness cluster`.
provider "aws" {
  default_tags {
    tags = local.tags
  }
}
