output "submit" {
  description = "The command that starts a job on this cluster."
  value       = "AWS_DEFAULT_REGION=${data.aws_region.current.region} harness cluster --name ${var.name} submit recipe=gpu/transformer data.path=YOUR_TABLE"
}

output "runs" {
  description = "Where runs are stored by default."
  value       = "s3://${var.bucket}/runs"
}

output "hardware" {
  description = "What a job starts."
  value       = "${var.nodes} x ${var.instance_type} (${var.purchase}) in ${local.zone}, each with ${local.gpus_per_node} GPU and ${local.efa_count} EFA"
}

output "billed_while_idle" {
  description = "What this module pays for by the hour between jobs."
  value       = local.needs_nat ? "a NAT gateway and its address" : "nothing"
}

output "operator_policy_arn" {
  description = "Attach this policy to whoever runs `harness cluster`."
  value       = aws_iam_policy.operator.arn
}

output "machine_role" {
  description = "The machines' role, for granting it a KMS key or another account's bucket."
  value       = aws_iam_role.machines.name
}
