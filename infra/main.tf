# What the rest of the module looks up, and what it tells `harness cluster` and the agents.

data "aws_caller_identity" "current" {}
data "aws_partition" "current" {}
data "aws_region" "current" {}

data "aws_ec2_instance_type" "node" {
  instance_type = var.instance_type

  lifecycle {
    postcondition {
      condition     = anytrue([for gpu in self.gpus : gpu.manufacturer == "NVIDIA" && gpu.count > 0])
      error_message = "instance_type ${var.instance_type} has no whole NVIDIA GPU. Try g6.xlarge or p5.48xlarge."
    }
  }
}

locals {
  tags                = { "textgen-harness:cluster" = var.name }
  bucket_name_pattern = "^[a-z0-9][a-z0-9.-]{1,61}[a-z0-9]$"
  gpus_per_node       = sum([for gpu in data.aws_ec2_instance_type.node.gpus : gpu.count])
  group_names         = { node = "${var.name}-nodes", worker = "${var.name}-worker" }
}

resource "aws_cloudwatch_log_group" "jobs" {
  name              = "/textgen-harness/${var.name}"
  retention_in_days = var.log_retention_days
}

# Read by harness/cluster/settings.py, so that the commands need no Terraform state.
resource "aws_ssm_parameter" "settings" {
  name = "/textgen-harness/${var.name}"
  type = "String"
  insecure_value = jsonencode({
    name                 = var.name
    bucket               = var.bucket
    data_buckets         = var.data_buckets
    nodes                = var.nodes
    gpus_per_node        = local.gpus_per_node
    instance_type        = var.instance_type
    worker_instance_type = var.worker_instance_type
    purchase             = var.purchase
    node_group           = local.group_names.node
    worker_group         = local.group_names.worker
    log_group            = aws_cloudwatch_log_group.jobs.name
    max_hours            = var.max_hours
    idle_minutes         = var.idle_minutes
  })
}
