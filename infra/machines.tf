# Two Auto Scaling groups, both empty until a job is submitted: the GPU nodes and the worker.

data "aws_ssm_parameter" "ami" {
  name = var.ami_parameter
}

data "aws_ami" "machines" {
  include_deprecated = true
  # The image is named by its id, so no one else's image can match.
  allow_unsafe_filter = true

  filter {
    name   = "image-id"
    values = [data.aws_ssm_parameter.ami.insecure_value]
  }
}

locals {
  node_type     = data.aws_ec2_instance_type.node
  efa_count     = var.efa && var.nodes > 1 && local.node_type.efa_supported ? local.node_type.efa_maximum_interfaces : 0
  ip_interface  = { card = 0, device = 0, type = local.efa_count == 1 ? "efa" : null }
  network_cards = local.node_type.maximum_network_cards

  # One adapter shares the IP interface. Several take a card each, counted from the last card,
  # because a type with more cards than adapters (p6-b300) has none on its first.
  node_interfaces = concat([local.ip_interface], [
    for card in range(local.network_cards - local.efa_count, local.network_cards) :
    { card = card, device = card == 0 ? 1 : 0, type = "efa-only" } if local.efa_count > 1
  ])

  # A reservation takes no placement group but the one it was made in, and a Capacity Block none.
  places_nodes = var.placement_group && var.nodes > 1 && var.capacity_reservation_id == null

  roles = {
    node = {
      size          = var.nodes
      instance_type = var.instance_type
      interfaces    = local.node_interfaces
      markets       = setintersection([var.purchase], ["spot", "capacity-block"])
      reservations  = compact([var.capacity_reservation_id])
    }
    worker = {
      size          = 1
      instance_type = var.worker_instance_type
      interfaces    = [{ card = 0, device = 0, type = null }]
      markets       = []
      reservations  = []
    }
  }
}

resource "aws_placement_group" "nodes" {
  count    = local.places_nodes ? 1 : 0
  name     = var.name
  strategy = "cluster"
}

resource "aws_launch_template" "machines" {
  for_each      = local.roles
  name          = local.group_names[each.key]
  image_id      = data.aws_ami.machines.id
  instance_type = each.value.instance_type

  user_data = base64encode("#cloud-config\n${yamlencode({
    write_files = [
      { path = "/opt/harness/boot.sh", content = file("${path.module}/node/boot.sh"), permissions = "0755" },
      { path = "/etc/systemd/system/harness-agent.service", content = file("${path.module}/node/harness-agent.service") },
      { path = "/opt/harness/environment", content = <<-EOT
        AWS_DEFAULT_REGION=${data.aws_region.current.region}
        CLUSTER=${var.name}
        BUCKET=${var.bucket}
        ROLE=${each.key}
        GROUP=${local.group_names[each.key]}
        METADATA_URL=http://169.254.169.254
      EOT
      },
    ]
    runcmd = [["systemctl", "enable", "--now", "--no-block", "harness-agent"]]
  })}")

  iam_instance_profile {
    arn = aws_iam_instance_profile.machines.arn
  }

  metadata_options {
    http_endpoint               = "enabled"
    http_tokens                 = "required"
    http_put_response_hop_limit = 1
  }

  block_device_mappings {
    device_name = data.aws_ami.machines.root_device_name

    ebs {
      volume_type           = "gp3"
      volume_size           = var.disk_gb
      encrypted             = true
      delete_on_termination = true
    }
  }

  dynamic "network_interfaces" {
    for_each = each.value.interfaces

    content {
      network_card_index          = network_interfaces.value.card
      device_index                = network_interfaces.value.device
      interface_type              = network_interfaces.value.type
      security_groups             = [aws_security_group.machines.id]
      associate_public_ip_address = local.makes_network && !local.needs_nat ? true : null
      delete_on_termination       = true
    }
  }

  dynamic "instance_market_options" {
    for_each = each.value.markets

    content {
      market_type = instance_market_options.value
    }
  }

  dynamic "capacity_reservation_specification" {
    for_each = each.value.reservations

    content {
      capacity_reservation_target {
        capacity_reservation_id = capacity_reservation_specification.value
      }
    }
  }

  dynamic "tag_specifications" {
    for_each = ["instance", "volume"]

    content {
      resource_type = tag_specifications.value
      tags          = merge(local.tags, { Name = local.group_names[each.key] })
    }
  }

  lifecycle {
    precondition {
      condition     = contains(local.offered_zones, local.zone)
      error_message = "Zone ${local.zone} does not offer both ${var.instance_type} and ${var.worker_instance_type}. Zones that do: [${join(", ", local.offered_zones)}]."
    }

    precondition {
      condition     = contains(local.node_type.supported_architectures, data.aws_ami.machines.architecture)
      error_message = "${var.instance_type} cannot run an ${data.aws_ami.machines.architecture} AMI: change ami_parameter."
    }
  }
}

# No desired_capacity: jobs set it, and an apply leaves a running job alone.
resource "aws_autoscaling_group" "machines" {
  for_each            = local.roles
  name                = local.group_names[each.key]
  min_size            = 0
  max_size            = each.value.size
  vpc_zone_identifier = [local.subnet_id]
  placement_group     = each.key == "node" ? one(aws_placement_group.nodes[*].name) : null

  launch_template {
    id      = aws_launch_template.machines[each.key].id
    version = aws_launch_template.machines[each.key].latest_version
  }
}
