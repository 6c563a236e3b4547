# Who may write to the inbox: the listed SNS topics, and whoever inbox_statements names.
# What SNS cannot deliver goes to the inbox's dead-letter queue.

locals {
  topic_statements = [for topics in [values(var.sns_topics)] : {
    Principal = { Service = "sns.amazonaws.com" }
    Condition = { ArnEquals = { "aws:SourceArn" = topics } }
  } if length(topics) > 0]

  inbox_policies = {
    inbox = { queue = aws_sqs_queue.this["inbox"], statements = concat(local.topic_statements, var.inbox_statements) }
    dlq   = { queue = aws_sqs_queue.dlq["inbox"], statements = local.topic_statements }
  }
}

resource "aws_sqs_queue_policy" "topics" {
  for_each = { for role, policy in local.inbox_policies : role => policy if length(policy.statements) > 0 }

  queue_url = each.value.queue.url
  policy = jsonencode({
    Version = "2012-10-17"
    Statement = [for statement in each.value.statements :
      merge({ Effect = "Allow", Action = "sqs:SendMessage" }, statement, { Resource = each.value.queue.arn })
    ]
  })

  # Both set attributes of the same queue, so they take turns.
  depends_on = [aws_sqs_queue_redrive_policy.this]
}

resource "aws_sns_topic_subscription" "inbox" {
  for_each = var.sns_topics

  topic_arn      = each.value
  protocol       = "sqs"
  endpoint       = aws_sqs_queue.this["inbox"].arn
  redrive_policy = jsonencode({ deadLetterTargetArn = aws_sqs_queue.dlq["inbox"].arn })

  filter_policy       = try(var.sns_filters[each.key].policy, null)
  filter_policy_scope = try(var.sns_filters[each.key].scope, null)

  # Raw delivery would strip the SNS message ID, which is the event's key.
  raw_message_delivery = false

  depends_on = [aws_sqs_queue_policy.topics]

  lifecycle {
    precondition {
      condition     = split(":", each.value)[3] == local.region
      error_message = "The topic ${each.key} is outside ${local.region}, where its dead-letter queue is. List it in sns_http_topics instead."
    }
  }
}
