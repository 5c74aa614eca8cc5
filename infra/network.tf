locals {
  makes_network = var.subnet_id == null
  # EC2 gives no public address to a machine with several interfaces. Only then is a NAT gateway,
  # which is billed while idle, worth having.
  needs_nat = local.makes_network && length(local.node_interfaces) > 1

  subnet_id = local.makes_network ? aws_subnet.machines[0].id : var.subnet_id
  vpc_id    = local.makes_network ? aws_vpc.cluster[0].id : data.aws_subnet.own[0].vpc_id

  offered_zones = sort(setintersection(
    data.aws_ec2_instance_type_offerings.zones["node"].locations,
    data.aws_ec2_instance_type_offerings.zones["worker"].locations,
  ))
  zone = local.makes_network ? try(coalesce(var.availability_zone), local.offered_zones[0], "none") : data.aws_subnet.own[0].availability_zone
}

data "aws_subnet" "own" {
  count = local.makes_network ? 0 : 1
  id    = var.subnet_id
}

data "aws_ec2_instance_type_offerings" "zones" {
  for_each      = { node = var.instance_type, worker = var.worker_instance_type }
  location_type = "availability-zone"

  filter {
    name   = "instance-type"
    values = [each.value]
  }
}

resource "aws_vpc" "cluster" {
  count                = local.makes_network ? 1 : 0
  cidr_block           = "10.42.0.0/16"
  enable_dns_hostnames = true
  tags                 = { Name = var.name }
}

resource "aws_internet_gateway" "cluster" {
  count  = local.makes_network ? 1 : 0
  vpc_id = local.vpc_id
}

resource "aws_subnet" "machines" {
  count             = local.makes_network ? 1 : 0
  vpc_id            = local.vpc_id
  cidr_block        = "10.42.0.0/20"
  availability_zone = local.zone
}

resource "aws_route_table" "machines" {
  count  = local.makes_network ? 1 : 0
  vpc_id = local.vpc_id
}

resource "aws_route" "outbound" {
  count                  = local.makes_network ? 1 : 0
  route_table_id         = aws_route_table.machines[0].id
  destination_cidr_block = "0.0.0.0/0"
  gateway_id             = local.needs_nat ? null : aws_internet_gateway.cluster[0].id
  nat_gateway_id         = one(aws_nat_gateway.cluster[*].id)
}

resource "aws_route_table_association" "machines" {
  count          = local.makes_network ? 1 : 0
  subnet_id      = local.subnet_id
  route_table_id = aws_route_table.machines[0].id
}

# Free, and keeps shards and checkpoints off the NAT gateway's meter.
resource "aws_vpc_endpoint" "s3" {
  count           = local.makes_network ? 1 : 0
  vpc_id          = local.vpc_id
  service_name    = "com.amazonaws.${data.aws_region.current.region}.s3"
  route_table_ids = [aws_route_table.machines[0].id]
}

resource "aws_subnet" "nat" {
  count             = local.needs_nat ? 1 : 0
  vpc_id            = local.vpc_id
  cidr_block        = "10.42.16.0/28"
  availability_zone = local.zone
}

resource "aws_route_table" "nat" {
  count  = local.needs_nat ? 1 : 0
  vpc_id = local.vpc_id

  route {
    cidr_block = "0.0.0.0/0"
    gateway_id = aws_internet_gateway.cluster[0].id
  }
}

resource "aws_route_table_association" "nat" {
  count          = local.needs_nat ? 1 : 0
  subnet_id      = aws_subnet.nat[0].id
  route_table_id = aws_route_table.nat[0].id
}

resource "aws_eip" "nat" {
  count  = local.needs_nat ? 1 : 0
  domain = "vpc"
}

resource "aws_nat_gateway" "cluster" {
  count         = local.needs_nat ? 1 : 0
  allocation_id = aws_eip.nat[0].id
  subnet_id     = aws_subnet.nat[0].id
  depends_on    = [aws_internet_gateway.cluster]
}

# Inline rules, so that an apply also removes any rule added by hand.
resource "aws_security_group" "machines" {
  name_prefix = "${var.name}-"
  description = "Traffic within the cluster, and outbound web traffic"
  vpc_id      = local.vpc_id

  ingress {
    description = "Other machines of this cluster"
    protocol    = "-1"
    from_port   = 0
    to_port     = 0
    self        = true
  }

  egress {
    description = "EFA traffic is not IP, so no address range covers it"
    protocol    = "-1"
    from_port   = 0
    to_port     = 0
    self        = true
  }

  dynamic "egress" {
    for_each = [80, 443]

    content {
      description = "AWS APIs and packages"
      protocol    = "tcp"
      from_port   = egress.value
      to_port     = egress.value
      cidr_blocks = ["0.0.0.0/0"]
    }
  }
}
