locals {
  partition      = data.aws_partition.current.partition
  region_account = "${data.aws_region.current.region}:${data.aws_caller_identity.current.account_id}"
  bucket_arn     = "arn:${local.partition}:s3:::${var.bucket}"
  log_group_arn  = "arn:${local.partition}:logs:${local.region_account}:log-group:${aws_cloudwatch_log_group.jobs.name}:*"

  # What both the machines and the person who submits jobs need.
  shared_statements = [
    {
      Action   = ["s3:ListBucket", "s3:GetObject"]
      Resource = flatten([for name in concat([var.bucket], var.data_buckets) : ["arn:${local.partition}:s3:::${name}", "arn:${local.partition}:s3:::${name}/*"]])
    },
    {
      Action   = ["s3:PutObject", "s3:AbortMultipartUpload"]
      Resource = ["${local.bucket_arn}/*"]
    },
    {
      Action   = ["ssm:GetParameter"]
      Resource = ["arn:${local.partition}:ssm:${local.region_account}:parameter${aws_ssm_parameter.settings.name}"]
    },
    {
      Action   = ["autoscaling:SetDesiredCapacity", "autoscaling:PutScheduledUpdateGroupAction"]
      Resource = [for name in values(local.group_names) : "arn:${local.partition}:autoscaling:${local.region_account}:autoScalingGroup:*:autoScalingGroupName/${name}"]
    },
  ]

  machine_statements = [
    {
      Action   = ["s3:DeleteObject"]
      Resource = ["${local.bucket_arn}/*"]
    },
    {
      Action   = ["logs:CreateLogStream", "logs:PutLogEvents"]
      Resource = [local.log_group_arn]
    },
    # Session Manager alone. AWS's managed policy for it can also read every SSM parameter.
    {
      Action = [
        "ssm:UpdateInstanceInformation",
        "ssmmessages:CreateControlChannel",
        "ssmmessages:CreateDataChannel",
        "ssmmessages:OpenControlChannel",
        "ssmmessages:OpenDataChannel",
      ]
      Resource = ["*"]
    },
  ]

  operator_statements = [
    {
      Action   = ["logs:FilterLogEvents"]
      Resource = [local.log_group_arn]
    },
    # These two cannot be limited to a group.
    {
      Action   = ["autoscaling:DescribeAutoScalingGroups", "autoscaling:DescribeScalingActivities"]
      Resource = ["*"]
    },
  ]

  policies = {
    for who, statements in { machines = local.machine_statements, operator = local.operator_statements } :
    who => jsonencode({
      Version   = "2012-10-17"
      Statement = [for statement in concat(local.shared_statements, statements) : merge(statement, { Effect = "Allow" })]
    })
  }
}

resource "aws_iam_role" "machines" {
  name_prefix = "${var.name}-"
  assume_role_policy = jsonencode({
    Version   = "2012-10-17"
    Statement = [{ Effect = "Allow", Action = "sts:AssumeRole", Principal = { Service = "ec2.amazonaws.com" } }]
  })
}

resource "aws_iam_role_policy" "machines" {
  name   = "jobs"
  role   = aws_iam_role.machines.id
  policy = local.policies.machines
}

resource "aws_iam_instance_profile" "machines" {
  name_prefix = "${var.name}-"
  role        = aws_iam_role.machines.name
}

resource "aws_iam_policy" "operator" {
  name_prefix = "${var.name}-operator-"
  description = "Submit, watch and stop jobs on the ${var.name} cluster"
  policy      = local.policies.operator
}
