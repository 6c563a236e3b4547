# What the stack stores: its queues and its table.

data "aws_caller_identity" "this" {}
data "aws_partition" "this" {}
data "aws_region" "this" {}

locals {
  account   = data.aws_caller_identity.this.account_id
  partition = data.aws_partition.this.partition
  region    = data.aws_region.this.region

  # Every stack has these two queues, each with a dead-letter queue.
  main_queues = toset(["events", "inbox"])

  # The other two are each written by one AWS service alone, so a dead letter could not be sent back to them.
  queues = setunion(local.main_queues, [for queue, used in { stripe = local.eventbridge, ses = local.ses } : queue if used])

  # SQS encrypts with a key of its own unless it is given one, and refuses to be told both.
  sqs_managed_key = var.kms_key_arn == null ? true : null
}

resource "aws_sqs_queue" "this" {
  for_each = local.queues

  name                       = "${var.name}-${each.key}"
  max_message_size           = 1048576
  message_retention_seconds  = 14 * 24 * 3600
  visibility_timeout_seconds = 2 * var.worker_timeout
  sqs_managed_sse_enabled    = local.sqs_managed_key
  kms_master_key_id          = var.kms_key_arn
  tags                       = var.tags
}

resource "aws_sqs_queue" "dlq" {
  for_each = local.main_queues

  name                      = "${var.name}-${each.key}-dlq"
  max_message_size          = 1048576
  message_retention_seconds = 14 * 24 * 3600
  sqs_managed_sse_enabled   = local.sqs_managed_key
  kms_master_key_id         = var.kms_key_arn
  tags                      = var.tags
}

# With the worker's back-off, 400 receives take about a day: an outage delays a message and does not dead-letter it.
resource "aws_sqs_queue_redrive_policy" "this" {
  for_each = local.main_queues

  queue_url = aws_sqs_queue.this[each.key].url
  redrive_policy = jsonencode({
    deadLetterTargetArn = aws_sqs_queue.dlq[each.key].arn
    maxReceiveCount     = 400
  })
}

# The table has no replica: two regions could each claim the same event.
resource "aws_dynamodb_table" "this" {
  name                        = var.name
  billing_mode                = "PAY_PER_REQUEST"
  hash_key                    = "pk"
  deletion_protection_enabled = var.deletion_protection
  tags                        = var.tags

  dynamic "attribute" {
    for_each = ["pk", "lk", "ls", "tk", "ts"]
    content {
      name = attribute.value
      type = "S"
    }
  }

  dynamic "global_secondary_index" {
    for_each = {
      list   = { hash = "lk", range = "ls" }
      target = { hash = "tk", range = "ts" }
    }
    iterator = index
    content {
      name            = index.key
      projection_type = "KEYS_ONLY"

      key_schema {
        attribute_name = index.value.hash
        key_type       = "HASH"
      }
      key_schema {
        attribute_name = index.value.range
        key_type       = "RANGE"
      }
    }
  }

  ttl {
    attribute_name = "expires"
    enabled        = true
  }

  point_in_time_recovery {
    enabled = true
  }

  # Disabled means that DynamoDB encrypts with a key of its own.
  server_side_encryption {
    enabled     = var.kms_key_arn != null
    kms_key_arn = var.kms_key_arn
  }
}
