variable "name" {
  description = "Names the cluster's resources. Pass it to `harness cluster --name` if you change it."
  type        = string
  default     = "textgen"

  validation {
    condition     = can(regex("^[a-z][a-z0-9-]{0,31}$", var.name))
    error_message = "name takes up to 32 lower-case letters, digits and hyphens, and starts with a letter."
  }
}

variable "bucket" {
  description = "The bucket for jobs and runs: the output of storage/, or one of your own."
  type        = string

  validation {
    condition     = can(regex(local.bucket_name_pattern, var.bucket))
    error_message = "bucket is a bucket's name, without s3:// or a path."
  }
}

variable "data_buckets" {
  description = "Other buckets that the machines may read, but not write."
  type        = list(string)
  default     = []

  validation {
    condition     = alltrue([for name in var.data_buckets : can(regex(local.bucket_name_pattern, name))])
    error_message = "data_buckets holds buckets' names, without s3:// or a path."
  }
}

variable "nodes" {
  description = "How many GPU nodes a job starts. None runs between jobs."
  type        = number
  default     = 2

  validation {
    condition     = contains(range(1, 65), var.nodes)
    error_message = "nodes is a whole number from 1 to 64."
  }
}

variable "instance_type" {
  description = "The GPU nodes' instance type."
  type        = string
  default     = "g6.12xlarge"
}

variable "worker_instance_type" {
  description = "The evaluation worker's instance type."
  type        = string
  default     = "m7i.2xlarge"
}

variable "purchase" {
  description = "How GPU nodes are paid for: on-demand, spot, reservation or capacity-block."
  type        = string
  default     = "on-demand"

  validation {
    condition     = contains(["on-demand", "spot", "reservation", "capacity-block"], var.purchase)
    error_message = "purchase is on-demand, spot, reservation or capacity-block."
  }
}

variable "capacity_reservation_id" {
  description = "The reservation or Capacity Block to launch into."
  type        = string
  default     = null

  validation {
    condition     = (var.capacity_reservation_id != null) == contains(["reservation", "capacity-block"], var.purchase)
    error_message = "Set capacity_reservation_id when, and only when, purchase is reservation or capacity-block."
  }

  validation {
    condition     = var.capacity_reservation_id == null || var.availability_zone != null || var.subnet_id != null
    error_message = "A reservation lives in one zone: set availability_zone, or a subnet_id in that zone."
  }
}

variable "efa" {
  description = "Attach every Elastic Fabric Adapter that the instance type has, when there are several nodes."
  type        = bool
  default     = true
}

variable "placement_group" {
  description = "Place the nodes close together. Reservations bring their own placement."
  type        = bool
  default     = true
}

variable "availability_zone" {
  description = "The zone of the new network. Left out, the first that offers both instance types."
  type        = string
  default     = null
}

variable "subnet_id" {
  description = "A subnet of your own, with a route to the internet. Left out, a network is made."
  type        = string
  default     = null

  validation {
    condition     = var.subnet_id == null || var.availability_zone == null
    error_message = "A subnet already has a zone: set subnet_id or availability_zone, not both."
  }
}

variable "ami_parameter" {
  description = "The SSM parameter that holds the machines' AMI. It needs cloud-init, systemd, pip and the AWS CLI."
  type        = string
  default     = "/aws/service/deeplearning/ami/x86_64/base-oss-nvidia-driver-gpu-ubuntu-24.04/latest/ami-id"
}

variable "disk_gb" {
  description = "The size of each machine's disk."
  type        = number
  default     = 200

  validation {
    condition     = var.disk_gb >= 100
    error_message = "disk_gb is at least 100, for the AMI and the CUDA libraries."
  }
}

variable "max_hours" {
  description = "A job saves and stops after this long, unless it is submitted with --max-hours."
  type        = number
  default     = 12

  validation {
    condition     = var.max_hours > 0
    error_message = "max_hours is above 0."
  }
}

variable "idle_minutes" {
  description = "AWS shuts the machines down when no job has been launched on them for this long."
  type        = number
  default     = 30

  validation {
    condition     = var.idle_minutes >= 10
    error_message = "idle_minutes is at least 10, so that a node has time to boot and install."
  }
}

variable "log_retention_days" {
  description = "How long CloudWatch keeps the logs. The provider checks it against CloudWatch's periods."
  type        = number
  default     = 30
}
