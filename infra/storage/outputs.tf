output "bucket" {
  description = "The value for the cluster's `bucket` variable."
  value       = aws_s3_bucket.results.bucket
}
