mock_provider "aws" {
  mock_data "aws_ec2_instance_type" {
    defaults = {
      gpus                    = [{ manufacturer = "NVIDIA", count = 4, name = "L4", memory_size = 22888 }]
      supported_architectures = ["x86_64"]
      maximum_network_cards   = 1
      efa_supported           = true
      efa_maximum_interfaces  = 1
    }
  }

  mock_data "aws_ec2_instance_type_offerings" {
    defaults = { locations = ["us-east-1c", "us-east-1b"] }
  }

  mock_data "aws_ami" {
    defaults = { architecture = "x86_64", root_device_name = "/dev/sda1" }
  }

  mock_data "aws_subnet" {
    defaults = { availability_zone = "us-east-1c", vpc_id = "vpc-own" }
  }

  mock_data "aws_partition" {
    defaults = { partition = "aws" }
  }

  mock_resource "aws_iam_instance_profile" {
    defaults = { arn = "arn:aws:iam::123456789012:instance-profile/textgen" }
  }

  mock_resource "aws_launch_template" {
    defaults = { id = "lt-0123456789abcdef0" }
  }
}

variables {
  bucket = "results"
}

run "safe_defaults" {
  assert {
    condition     = alltrue([for template in aws_launch_template.machines : template.metadata_options[0].http_tokens == "required"])
    error_message = "IMDSv1 is allowed."
  }

  assert {
    condition     = alltrue([for template in aws_launch_template.machines : template.block_device_mappings[0].ebs[0].encrypted == "true" && template.block_device_mappings[0].device_name == "/dev/sda1"])
    error_message = "A root disk is not encrypted."
  }

  assert {
    condition     = alltrue([for template in aws_launch_template.machines : template.key_name == null])
    error_message = "A machine has an SSH key."
  }

  assert {
    condition     = alltrue([for template in aws_launch_template.machines : length(base64decode(template.user_data)) < 16384])
    error_message = "User data is over EC2's 16 KB."
  }

  assert {
    condition = alltrue([
      for rule in aws_security_group.machines.ingress :
      rule.self && try(length(rule.cidr_blocks), 0) + try(length(rule.ipv6_cidr_blocks), 0) == 0
    ])
    error_message = "A port is open to the outside."
  }

  assert {
    condition     = alltrue([for group in aws_autoscaling_group.machines : group.min_size == 0])
    error_message = "A group cannot scale to zero."
  }

  assert {
    condition     = length(aws_nat_gateway.cluster) == 0 && output.billed_while_idle == "nothing"
    error_message = "The default cluster costs money while idle."
  }

  assert {
    condition = alltrue(flatten([
      for statement in jsondecode(aws_iam_role_policy.machines.policy).Statement : [
        for resource in statement.Resource : can(regex(":::results(/\\*)?$|/textgen(-nodes|-worker|:\\*)?$", resource))
      ] if !contains(statement.Action, "ssmmessages:OpenDataChannel")
    ]))
    error_message = "The machines' role reaches beyond this bucket and this cluster."
  }

  assert {
    condition     = strcontains(aws_iam_role_policy.machines.policy, "ssmmessages:OpenDataChannel")
    error_message = "Session Manager cannot reach the machines."
  }

  assert {
    condition     = jsondecode(aws_ssm_parameter.settings.insecure_value).max_hours == 12 && aws_cloudwatch_log_group.jobs.retention_in_days == 30
    error_message = "Jobs or logs have no time limit."
  }

  assert {
    condition     = length(aws_launch_template.machines["node"].instance_market_options) == 0
    error_message = "Nodes are not on-demand."
  }

  assert {
    condition     = aws_subnet.machines[0].availability_zone == "us-east-1b" && aws_autoscaling_group.machines["node"].placement_group == "textgen"
    error_message = "Nodes are not together in the first zone that offers them."
  }

  assert {
    condition     = one(aws_launch_template.machines["node"].network_interfaces).interface_type == "efa" && one(aws_launch_template.machines["node"].network_interfaces).associate_public_ip_address == "true"
    error_message = "A one-card node needs one interface, with EFA and a way out."
  }

  assert {
    condition     = anytrue([for rule in aws_security_group.machines.egress : rule.self == true && rule.protocol == "-1"])
    error_message = "EFA needs an outbound rule to its own group."
  }
}

run "spot_applies_to_nodes_only" {
  command = plan

  variables {
    purchase = "spot"
  }

  assert {
    condition     = aws_launch_template.machines["node"].instance_market_options[0].market_type == "spot" && length(aws_launch_template.machines["worker"].instance_market_options) == 0
    error_message = "Nodes must be spot, and the worker on-demand."
  }
}

run "efa_off" {
  command = plan

  variables {
    efa = false
  }

  override_data {
    target = data.aws_ec2_instance_type.node
    values = {
      gpus                    = [{ manufacturer = "NVIDIA", count = 8, name = "GPU", memory_size = 1 }]
      supported_architectures = ["x86_64"]
      maximum_network_cards   = 32
      efa_supported           = true
      efa_maximum_interfaces  = 32
    }
  }

  assert {
    condition     = one(aws_launch_template.machines["node"].network_interfaces).interface_type == null && length(aws_nat_gateway.cluster) == 0
    error_message = "EFA was turned off."
  }
}

run "a_type_without_efa" {
  command = plan

  override_data {
    target = data.aws_ec2_instance_type.node
    values = {
      gpus                    = [{ manufacturer = "NVIDIA", count = 1, name = "GPU", memory_size = 1 }]
      supported_architectures = ["x86_64"]
      maximum_network_cards   = 1
      efa_supported           = false
      efa_maximum_interfaces  = 0
    }
  }

  assert {
    condition     = one(aws_launch_template.machines["node"].network_interfaces).interface_type == null
    error_message = "The type has no EFA."
  }
}

run "efa_on_four_cards" {
  command = plan

  override_data {
    target = data.aws_ec2_instance_type.node
    values = {
      gpus                    = [{ manufacturer = "NVIDIA", count = 8, name = "GPU", memory_size = 1 }]
      supported_architectures = ["x86_64"]
      maximum_network_cards   = 4
      efa_supported           = true
      efa_maximum_interfaces  = 4
    }
  }

  assert {
    condition     = [for interface in aws_launch_template.machines["node"].network_interfaces : "${interface.network_card_index}/${interface.device_index}" if interface.interface_type == "efa-only"] == ["0/1", "1/0", "2/0", "3/0"]
    error_message = "Each card needs an adapter, beside the IP interface on the first."
  }

  assert {
    condition     = length(aws_nat_gateway.cluster) == 1 && alltrue([for interface in aws_launch_template.machines["node"].network_interfaces : interface.associate_public_ip_address == null])
    error_message = "With several interfaces the way out is a NAT gateway."
  }

  assert {
    condition     = jsondecode(aws_ssm_parameter.settings.insecure_value).gpus_per_node == 8
    error_message = "The GPU count is not the instance type's."
  }
}

run "more_cards_than_adapters" {
  command = plan

  override_data {
    target = data.aws_ec2_instance_type.node
    values = {
      gpus                    = [{ manufacturer = "NVIDIA", count = 8, name = "GPU", memory_size = 1 }]
      supported_architectures = ["x86_64"]
      maximum_network_cards   = 17
      efa_supported           = true
      efa_maximum_interfaces  = 16
    }
  }

  assert {
    condition     = tolist([for interface in aws_launch_template.machines["node"].network_interfaces : interface.network_card_index if interface.interface_type == "efa-only"]) == range(1, 17)
    error_message = "The first card has no adapter."
  }
}

run "capacity_block" {
  command = plan

  variables {
    purchase                = "capacity-block"
    capacity_reservation_id = "cr-1"
    availability_zone       = "us-east-1c"
  }

  assert {
    condition     = aws_launch_template.machines["node"].instance_market_options[0].market_type == "capacity-block" && aws_launch_template.machines["node"].capacity_reservation_specification[0].capacity_reservation_target[0].capacity_reservation_id == "cr-1"
    error_message = "The Capacity Block is not targeted."
  }

  assert {
    condition     = length(aws_placement_group.nodes) == 0 && aws_subnet.machines[0].availability_zone == "us-east-1c"
    error_message = "A Capacity Block has its own zone and placement."
  }
}

run "own_subnet_and_corpus" {
  command = plan

  variables {
    subnet_id    = "subnet-own"
    data_buckets = ["corpus"]
  }

  assert {
    condition     = length(aws_vpc.cluster) == 0 && aws_security_group.machines.vpc_id == "vpc-own" && one(aws_autoscaling_group.machines["node"].vpc_zone_identifier) == "subnet-own"
    error_message = "The user's network is not used."
  }

  assert {
    condition     = flatten([for statement in jsondecode(aws_iam_role_policy.machines.policy).Statement : statement.Action if contains(statement.Resource, "arn:aws:s3:::corpus/*")]) == ["s3:ListBucket", "s3:GetObject"]
    error_message = "A data bucket must be readable and no more."
  }
}

run "refuses_bad_values" {
  command = plan

  variables {
    bucket       = "s3://results"
    nodes        = 1.5
    purchase     = "reservation"
    idle_minutes = 1
  }

  expect_failures = [var.bucket, var.nodes, var.capacity_reservation_id, var.idle_minutes]
}

run "refuses_a_zone_without_the_type" {
  command = plan

  variables {
    availability_zone = "us-east-1e"
  }

  expect_failures = [aws_launch_template.machines]
}

run "refuses_a_type_without_a_whole_gpu" {
  command = plan

  override_data {
    target = data.aws_ec2_instance_type.node
    values = {
      gpus                    = [{ manufacturer = "NVIDIA", count = 0, name = "GPU", memory_size = 1 }]
      supported_architectures = ["x86_64"]
      maximum_network_cards   = 1
      efa_supported           = false
      efa_maximum_interfaces  = 0
    }
  }

  expect_failures = [data.aws_ec2_instance_type.node]
}
