# A role for each function. What its work needs is listed in policies.tf.

resource "aws_iam_role" "this" {
  for_each = local.functions

  # Roles are global, and the same stack may run in several regions.
  name                 = "${var.name}-${each.key}-${local.region}"
  permissions_boundary = var.permissions_boundary
  tags                 = var.tags

  assume_role_policy = jsonencode({
    Version   = "2012-10-17"
    Statement = [{ Effect = "Allow", Action = "sts:AssumeRole", Principal = { Service = "lambda.amazonaws.com" } }]
  })
}

resource "aws_iam_role_policy" "work" {
  for_each = local.functions

  name   = "work"
  role   = aws_iam_role.this[each.key].name
  policy = local.policies[each.key]
}

resource "aws_iam_role_policy" "logs" {
  for_each = local.functions

  name = "logs"
  role = aws_iam_role.this[each.key].name
  policy = jsonencode({
    Version = "2012-10-17"
    Statement = [{
      Effect   = "Allow"
      Action   = ["logs:CreateLogStream", "logs:PutLogEvents"]
      Resource = ["${aws_cloudwatch_log_group.this[each.key].arn}:*"]
    }]
  })
}

# Lambda makes network interfaces under the function's role, and accepts these rights only on every resource.
# The Deny keeps the function's own code from using them.
resource "aws_iam_role_policy" "vpc" {
  for_each = local.functions_in_vpc

  name = "vpc"
  role = aws_iam_role.this[each.key].name
  policy = jsonencode({
    Version = "2012-10-17"
    Statement = [
      { Effect = "Allow", Action = local.network_actions, Resource = "*" },
      { Effect = "Deny", Action = local.network_actions, Resource = "*", Condition = { Null = { "lambda:SourceFunctionArn" = "false" } } },
    ]
  })
}

locals {
  network_actions = [
    "ec2:CreateNetworkInterface", "ec2:DeleteNetworkInterface", "ec2:DescribeNetworkInterfaces", "ec2:DescribeSubnets",
    "ec2:AssignPrivateIpAddresses", "ec2:UnassignPrivateIpAddresses",
  ]
}
