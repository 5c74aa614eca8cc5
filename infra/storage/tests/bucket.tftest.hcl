mock_provider "aws" {}

run "the_bucket_is_private_encrypted_and_kept" {
  assert {
    condition = alltrue([
      aws_s3_bucket_public_access_block.results.block_public_acls,
      aws_s3_bucket_public_access_block.results.block_public_policy,
      aws_s3_bucket_public_access_block.results.ignore_public_acls,
      aws_s3_bucket_public_access_block.results.restrict_public_buckets,
    ])
    error_message = "The bucket can be made public."
  }

  assert {
    condition     = one(aws_s3_bucket_server_side_encryption_configuration.results.rule).apply_server_side_encryption_by_default[0].sse_algorithm == "AES256"
    error_message = "The bucket is not encrypted."
  }

  assert {
    condition = alltrue([
      for statement in jsondecode(aws_s3_bucket_policy.tls_only.policy).Statement :
      statement.Effect == "Deny" && statement.Condition.Bool["aws:SecureTransport"] == "false"
    ])
    error_message = "The bucket's policy does something other than refuse plain HTTP."
  }

  assert {
    condition     = !aws_s3_bucket.results.force_destroy
    error_message = "A destroy would delete the results."
  }

  assert {
    condition = alltrue([
      for rule in aws_s3_bucket_lifecycle_configuration.results.rule :
      length(rule.abort_incomplete_multipart_upload) == 1 && length(rule.expiration) == 0
    ])
    error_message = "Abandoned uploads must expire, and nothing else."
  }
}
