# Stripe's events through EventBridge: a bus for Stripe's partner source, and a rule that feeds the queue NAME-stripe.

locals {
  eventbridge = var.stripe_eventbridge != null
}

resource "aws_cloudwatch_event_bus" "stripe" {
  count = local.eventbridge ? 1 : 0

  name              = var.stripe_eventbridge.source
  event_source_name = var.stripe_eventbridge.source
  tags              = var.tags
}

resource "aws_cloudwatch_event_rule" "stripe" {
  count = local.eventbridge ? 1 : 0

  name           = "${var.name}-stripe"
  event_bus_name = aws_cloudwatch_event_bus.stripe[0].name
  event_pattern  = jsonencode({ source = [var.stripe_eventbridge.source] })
  tags           = var.tags
}

resource "aws_cloudwatch_event_target" "stripe" {
  count = local.eventbridge ? 1 : 0

  rule           = aws_cloudwatch_event_rule.stripe[0].name
  event_bus_name = aws_cloudwatch_event_bus.stripe[0].name
  arn            = aws_sqs_queue.this["stripe"].arn

  # EventBridge drops an event that the queue refuses, so the queue's policy comes first.
  depends_on = [aws_sqs_queue_policy.sole_writer]
}
