# SES's reports on the emails that it took. A configuration set publishes them to a topic in SES's region,
# and the topic feeds the queue NAME-ses.

locals {
  ses        = startswith(coalesce(var.mail_url, "none"), "ses://")
  ses_region = local.ses ? coalesce(trimprefix(var.mail_url, "ses://"), local.region) : local.region
  ses_arn    = "arn:${local.partition}:ses:${local.ses_region}:${local.account}"
}

resource "aws_sesv2_configuration_set" "this" {
  count = local.ses ? 1 : 0

  region = local.ses_region

  # A set belongs to SES's region, which stacks of the same name in several regions may share.
  configuration_set_name = "${var.name}-${local.region}"
  tags                   = var.tags
}

resource "aws_sns_topic" "ses" {
  count = local.ses ? 1 : 0

  region = local.ses_region
  name   = "${var.name}-ses-${local.region}"
  tags   = var.tags
}

resource "aws_sns_topic_policy" "ses" {
  count = local.ses ? 1 : 0

  region = local.ses_region
  arn    = aws_sns_topic.ses[0].arn
  policy = local.sole_writer_policies.ses_topic
}

resource "aws_sns_topic_subscription" "ses" {
  count = local.ses ? 1 : 0

  region    = local.ses_region
  topic_arn = aws_sns_topic.ses[0].arn
  protocol  = "sqs"
  endpoint  = aws_sqs_queue.this["ses"].arn

  depends_on = [aws_sqs_queue_policy.sole_writer]
}

resource "aws_sesv2_configuration_set_event_destination" "this" {
  count = local.ses ? 1 : 0

  region                 = local.ses_region
  configuration_set_name = aws_sesv2_configuration_set.this[0].configuration_set_name
  event_destination_name = "hookonce"

  event_destination {
    enabled              = true
    matching_event_types = ["SEND", "DELIVERY", "BOUNCE", "COMPLAINT", "REJECT"]

    sns_destination {
      topic_arn = aws_sns_topic.ses[0].arn
    }
  }

  # SES tests its right to publish when the destination is made.
  depends_on = [aws_sns_topic_policy.ses]
}
