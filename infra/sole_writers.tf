# Messages from EventBridge and SES carry no signature that the worker checks, so each of these queues and topics
# takes them from one writer only. The Deny also shuts out the account's own roles, whatever their policies allow.

locals {
  sole_writers = merge(
    { for rule in aws_cloudwatch_event_rule.stripe : "stripe" => {
      service = "events", source = rule.arn, action = "sqs:SendMessage", resource = aws_sqs_queue.this["stripe"].arn
    } },
    { for topic in aws_sns_topic.ses : "ses" => {
      service = "sns", source = topic.arn, action = "sqs:SendMessage", resource = aws_sqs_queue.this["ses"].arn
    } },
    { for set in aws_sesv2_configuration_set.this : "ses_topic" => {
      service = "ses", source = set.arn, action = "sns:Publish", resource = aws_sns_topic.ses[0].arn
    } },
  )

  sole_writer_policies = { for name, writer in local.sole_writers : name => jsonencode({
    Version = "2012-10-17"
    Statement = [
      {
        Sid       = "Writer", Effect = "Allow", Action = writer.action, Resource = writer.resource
        Principal = { Service = "${writer.service}.amazonaws.com" }
        Condition = { ArnEquals = { "aws:SourceArn" = writer.source } }
      },
      {
        Sid       = "NobodyElse", Effect = "Deny", Action = writer.action, Resource = writer.resource
        Principal = "*"
        Condition = { ArnNotEquals = { "aws:SourceArn" = writer.source } }
      },
    ]
  }) }
}

resource "aws_sqs_queue_policy" "sole_writer" {
  for_each = setsubtract(local.queues, local.main_queues)

  queue_url = aws_sqs_queue.this[each.key].url
  policy    = local.sole_writer_policies[each.key]
}
