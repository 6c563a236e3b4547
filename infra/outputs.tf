locals {
  door_urls = [for door in aws_lambda_function_url.door : trimsuffix(door.function_url, "/")]

  # Commands get the functions' settings, so that connect sees the routes and forget reaches the database.
  # Stripe's read key is left out, because connect would take it in place of asking for one that may write.
  command_settings = [
    for name, value in merge({ AWS_REGION = local.region }, local.settings.common, local.settings.worker, local.settings.door) :
    "${name}='${replace(value, "'", "'\\''")}'" if !contains(["STRIPE_API_KEY", "HOOKONCE_ASK_STRIPE"], name)
  ]

  store_commands = { for path in toset(flatten([for parameters in local.parameters : values(parameters)])) :
    path => "read -rs VALUE && aws ssm put-parameter --region ${local.region} --name ${path} --type SecureString --overwrite --value \"$VALUE\""
  }
}

output "stripe_url" {
  description = "The URL to give Stripe as a webhook endpoint."
  value       = one([for url in local.door_urls : "${url}/stripe"])
}

output "sns_url" {
  description = "The URL to subscribe to the sns_http_topics."
  value       = one([for url in local.door_urls : "${url}/sns"])
}

output "source_urls" {
  description = "The URL to give each of the sources."
  value       = { for name in keys(var.sources) : name => one([for url in local.door_urls : "${url}/in/${name}"]) }
}

output "next_steps" {
  description = "What is left to do after an apply: store each secret, connect Stripe, and prove the stack."
  value = join("\n", concat(
    ["\nPoint the hookonce command at this stack:\n  export ${join("\n  export ", local.command_settings)}\n"],
    [for name, path in merge(values(local.parameters)...) : <<-TEXT
      Store ${name} (run this, paste the value, press Enter):
        ${local.store_commands[path]}
    TEXT
    if name != "STRIPE_WEBHOOK_SECRET"],
    [for url in local.door_urls : <<-TEXT
      Make the endpoint in Stripe, and store its signing secret:
        hookonce connect ${url}/stripe
      Or add that URL in Stripe's dashboard yourself, and paste its secret into this:
        ${local.store_commands[trimprefix(local.stripe_secret, "ssm:")]}
    TEXT
    ],
    [for pair in setproduct(local.door_urls, keys(var.sources)) : "Add this webhook endpoint in ${pair[1]}:\n  ${pair[0]}/in/${pair[1]}\n"],
    [for url in compact([var.database_url]) : "Make the schema in your database:\n  hookonce sync\n"],
    ["Confirm the subscription to the alarm topic, then prove the stack:\n  hookonce doctor --probe --alarm\n"],
  ))
}

output "queues" {
  description = "The URL and ARN of each queue: events, inbox, their dead-letter queues, and stripe and ses where used. Send your own messages to the inbox only."
  value = { for queue in concat(values(aws_sqs_queue.this), values(aws_sqs_queue.dlq)) :
    trimprefix(queue.name, "${var.name}-") => { url = queue.url, arn = queue.arn }
  }
}

output "table" {
  description = "The table's name and ARN."
  value       = { name = aws_dynamodb_table.this.name, arn = aws_dynamodb_table.this.arn }
}

output "functions" {
  description = "Each function's name, and the name of its role."
  value       = { for part, function in aws_lambda_function.this : part => { name = function.function_name, role = aws_iam_role.this[part].name } }
}

output "alarm_topic_arn" {
  description = "The topic that every alarm reports to."
  value       = aws_sns_topic.alarms.arn
}

output "dashboard_name" {
  description = "The CloudWatch dashboard."
  value       = aws_cloudwatch_dashboard.this.dashboard_name
}

output "containers" {
  description = "The environment, the IAM policy (JSON) and the log group for a container, under the command that it runs: serve, ingest or worker."
  value = { for command, settings in {
    serve  = merge(local.settings.worker, local.settings.door)
    ingest = local.settings.door
    worker = local.settings.worker
    } : command => {
    environment = merge(var.environment, local.settings.common, settings)
    policy      = local.policies["container_${command}"]
    log_group   = one(aws_cloudwatch_log_group.containers[*].name)
  } }
}

output "operator_policy" {
  description = "An IAM policy, as JSON, for people who run the everyday commands or the console. It reads no secret."
  value       = local.policies.operator
}

output "admin_policy" {
  description = "The operator's policy, and what connect, doctor --probe and commands that reach the database need besides. It reads the stack's secrets."
  value       = local.policies.admin
}
