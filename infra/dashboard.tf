locals {
  graphs = {
    "Messages waiting" = { stat = "Maximum", metrics = [
      for name in concat(values(local.consumed_queue_names), values(aws_sqs_queue.dlq)[*].name) :
      ["AWS/SQS", "ApproximateNumberOfMessagesVisible", "QueueName", name]
    ] }
    "Oldest message (seconds)" = { stat = "Maximum", metrics = [
      for name in local.consumed_queue_names : ["AWS/SQS", "ApproximateAgeOfOldestMessage", "QueueName", name]
    ] }
    "Messages in and done" = { stat = "Sum", metrics = [
      for pair in setproduct(["NumberOfMessagesSent", "NumberOfMessagesDeleted"], values(local.consumed_queue_names)) :
      ["AWS/SQS", pair[0], "QueueName", pair[1]]
    ] }
    "Table capacity used" = { stat = "Sum", metrics = [
      for metric in ["ConsumedWriteCapacityUnits", "ConsumedReadCapacityUnits"] :
      ["AWS/DynamoDB", metric, "TableName", aws_dynamodb_table.this.name]
    ] }
    "Waiting for an operator" = { stat = "Maximum", metrics = [
      for metric in ["events-failed", "effects-dead", "effects-uncertain", "alerts", "reconcile-drift"] :
      [local.namespace, metric] if can(local.log_alarms[metric])
    ] }
    "Refused at the door" = { stat = "Sum", metrics = [
      for metric, alarm in local.log_alarms : [local.namespace, metric] if alarm.function == "door"
    ] }
    "Function errors" = { stat = "Sum", metrics = [
      for function in aws_lambda_function.this : ["AWS/Lambda", "Errors", "FunctionName", function.function_name]
    ] }
    "Function duration (p99, ms)" = { stat = "p99", metrics = [
      for function in aws_lambda_function.this : ["AWS/Lambda", "Duration", "FunctionName", function.function_name]
    ] }
  }
}

resource "aws_cloudwatch_dashboard" "this" {
  # Dashboards are global, and the same stack may run in several regions.
  dashboard_name = "${var.name}-${local.region}"

  dashboard_body = jsonencode({
    widgets = concat(
      [{
        type       = "alarm", width = 24, height = 4
        properties = { title = "Alarms", alarms = [for alarm in aws_cloudwatch_metric_alarm.this : alarm.arn] }
      }],
      [for title, graph in local.graphs : {
        type       = "metric", width = 12, height = 6
        properties = merge(graph, { title = title, region = local.region, period = 300 })
      } if length(graph.metrics) > 0],
    )
  })
}
