mock_data "aws_caller_identity" {
  defaults = { account_id = "111122223333" }
}

mock_data "aws_partition" {
  defaults = { partition = "aws", dns_suffix = "amazonaws.com" }
}

mock_data "aws_region" {
  defaults = { region = "eu-west-1" }
}

mock_data "aws_servicequotas_service_quota" {
  defaults = { value = 1000 }
}

mock_resource "aws_sesv2_configuration_set" {
  defaults = { arn = "arn:aws:ses:eu-west-1:111122223333:configuration-set/hookonce-eu-west-1" }
}

mock_resource "aws_dynamodb_table" {
  defaults = { arn = "arn:aws:dynamodb:eu-west-1:111122223333:table/hookonce" }
}

mock_resource "aws_iam_role" {
  defaults = { arn = "arn:aws:iam::111122223333:role/hookonce" }
}

mock_resource "aws_lambda_function" {
  defaults = { arn = "arn:aws:lambda:eu-west-1:111122223333:function:hookonce" }
}

mock_resource "aws_lambda_function_url" {
  defaults = { function_url = "https://door.example/" }
}

mock_resource "aws_cloudwatch_event_rule" {
  defaults = { arn = "arn:aws:events:eu-west-1:111122223333:rule/hookonce" }
}

mock_resource "aws_sns_topic" {
  defaults = { arn = "arn:aws:sns:eu-west-1:111122223333:hookonce-alarms" }
}

override_resource {
  target = aws_sqs_queue.this["events"]
  values = { arn = "arn:aws:sqs:eu-west-1:111122223333:hookonce-events", url = "events" }
}

override_resource {
  target = aws_sqs_queue.this["inbox"]
  values = { arn = "arn:aws:sqs:eu-west-1:111122223333:hookonce-inbox", url = "inbox" }
}

override_resource {
  target = aws_sqs_queue.dlq["events"]
  values = { arn = "arn:aws:sqs:eu-west-1:111122223333:hookonce-events-dlq", url = "events-dlq" }
}

override_resource {
  target = aws_sqs_queue.dlq["inbox"]
  values = { arn = "arn:aws:sqs:eu-west-1:111122223333:hookonce-inbox-dlq", url = "inbox-dlq" }
}

override_resource {
  target = aws_sqs_queue.this["stripe"]
  values = { arn = "arn:aws:sqs:eu-west-1:111122223333:hookonce-stripe", url = "stripe" }
}

override_resource {
  target = aws_sqs_queue.this["ses"]
  values = { arn = "arn:aws:sqs:eu-west-1:111122223333:hookonce-ses", url = "ses" }
}
