mock_provider "aws" {
  source = "./tests/aws"
}

variables {
  package = "main.tf" # Any file will do: nothing is uploaded.
}

run "eventbridge_needs_no_public_url" {
  variables {
    public_url         = false
    routes             = ["billing:*=https://shop.example/hook"]
    stripe_eventbridge = { source = "aws.partner/stripe.com/ed_123" }
  }

  assert {
    condition     = keys(aws_lambda_function.this) == ["sweep", "worker"] && !strcontains(output.next_steps, "STRIPE_WEBHOOK_SECRET")
    error_message = "Without a public URL there is no door, and no signing secret of Stripe's."
  }

  assert {
    condition = [for statement in jsondecode(aws_sqs_queue_policy.sole_writer["stripe"].policy).Statement : [statement.Effect, statement.Principal, statement.Condition]] == [
      ["Allow", { Service = "events.amazonaws.com" }, { ArnEquals = { "aws:SourceArn" = aws_cloudwatch_event_rule.stripe[0].arn } }],
      ["Deny", "*", { ArnNotEquals = { "aws:SourceArn" = aws_cloudwatch_event_rule.stripe[0].arn } }],
    ]
    error_message = "Only the rule may write to the queue."
  }

  assert {
    condition     = jsondecode(aws_cloudwatch_event_rule.stripe[0].event_pattern).source == [aws_cloudwatch_event_bus.stripe[0].event_source_name]
    error_message = "The rule must match the partner source exactly."
  }

  assert {
    condition     = endswith(aws_lambda_function.this["worker"].environment[0].variables.HOOKONCE_STRIPE_QUEUE, "/111122223333/hookonce-stripe") && can(aws_lambda_event_source_mapping.worker["stripe"])
    error_message = "The worker must read the queue, and know it as Stripe's."
  }

  assert {
    condition     = can(aws_cloudwatch_metric_alarm.this["stripe-age"]) && can(aws_cloudwatch_metric_alarm.this["stripe-undelivered"])
    error_message = "Both the rule and the queue need an alarm."
  }
}

run "refuses_a_partner_source_of_the_other_mode" {
  command         = plan
  expect_failures = [var.stripe_eventbridge]

  variables {
    stripe_eventbridge = { source = "aws.partner/stripe.com/ed_test_123" }
  }
}

run "refuses_sources_without_a_public_url" {
  command         = plan
  expect_failures = [var.public_url]

  variables {
    public_url = false
    sources    = { code = { scheme = "github" } }
  }
}

run "a_providers_secret_is_read_only_where_it_is_needed" {
  variables {
    routes  = ["billing:*=https://shop.example/hook"]
    sources = { clerk = { scheme = "standard" }, code = { scheme = "github", secret = "ssm:/shop/github" } }
  }

  assert {
    condition     = alltrue([for function in aws_lambda_function.this : function.environment[0].variables.HOOKONCE_SOURCES == "clerk=standard:ssm:/hookonce/sources/clerk code=github:ssm:/shop/github"])
    error_message = "Every function must know the sources."
  }

  assert {
    condition     = [for name, policy in aws_iam_role_policy.work : name if strcontains(policy.policy, "parameter/shop/github")] == ["door"]
    error_message = "Only the door may read a secret that cannot be the signing secret."
  }

  assert {
    condition     = strcontains(aws_iam_role_policy.work["worker"].policy, "parameter/hookonce/sources/clerk")
    error_message = "The worker must be able to compare a standard secret with the signing secret."
  }

  assert {
    condition     = strcontains(output.next_steps, "https://door.example/in/clerk") && strcontains(output.next_steps, "--name /hookonce/sources/clerk ")
    error_message = "The next steps must give each source's URL, and the command that stores its secret."
  }
}

run "own_queues_are_mapped_and_watched" {
  variables {
    queues = {
      orders  = { arn = "arn:aws:sqs:eu-west-1:444455556666:orders.fifo", key = "attribute:order-id" }
      uploads = { arn = "arn:aws:sqs:eu-west-1:111122223333:uploads" }
    }
  }

  assert {
    condition = split(" ", aws_lambda_function.this["worker"].environment[0].variables.HOOKONCE_QUEUES) == tolist([
      "orders=https://sqs.eu-west-1.amazonaws.com/444455556666/orders.fifo,key=attribute:order-id",
      "uploads=https://sqs.eu-west-1.amazonaws.com/111122223333/uploads",
    ])
    error_message = "The worker must get each queue's URL and key."
  }

  assert {
    condition     = aws_lambda_event_source_mapping.worker["queue-orders"].event_source_arn == var.queues.orders.arn && can(aws_cloudwatch_metric_alarm.this["queue-orders-age"])
    error_message = "Each queue needs a mapping and an alarm."
  }

  assert {
    condition     = [for statement in jsondecode(aws_iam_role_policy.work["worker"].policy).Statement : contains(statement.Action, "sqs:SendMessage") if contains(statement.Resource, var.queues.orders.arn)] == [false]
    error_message = "The worker may read a user's queue, and not write to it."
  }
}

run "only_ses_writes_its_reports" {
  variables {
    mail_url      = "ses://us-west-2"
    mail_from     = "billing@shop.example"
    mail_reply_to = "help@shop.example"
  }

  assert {
    condition = [for statement in jsondecode(aws_sns_topic_policy.ses[0].policy).Statement : [statement.Effect, statement.Principal, statement.Condition]] == [
      ["Allow", { Service = "ses.amazonaws.com" }, { ArnEquals = { "aws:SourceArn" = aws_sesv2_configuration_set.this[0].arn } }],
      ["Deny", "*", { ArnNotEquals = { "aws:SourceArn" = aws_sesv2_configuration_set.this[0].arn } }],
    ]
    error_message = "Only the configuration set may publish to the topic."
  }

  assert {
    condition = [for statement in jsondecode(aws_sqs_queue_policy.sole_writer["ses"].policy).Statement : [statement.Effect, statement.Principal, statement.Condition]] == [
      ["Allow", { Service = "sns.amazonaws.com" }, { ArnEquals = { "aws:SourceArn" = aws_sns_topic.ses[0].arn } }],
      ["Deny", "*", { ArnNotEquals = { "aws:SourceArn" = aws_sns_topic.ses[0].arn } }],
    ]
    error_message = "Only the topic may write to the queue."
  }

  assert {
    condition     = aws_sesv2_configuration_set.this[0].region == "us-west-2" && aws_sns_topic.ses[0].region == "us-west-2"
    error_message = "The set and its topic must be in the region that sends."
  }

  assert {
    condition = [for name in ["SES_CONFIGURATION_SET", "SES_QUEUE", "MAIL_REPLY_TO"] : aws_lambda_function.this["sweep"].environment[0].variables["HOOKONCE_${name}"]] == [
      "hookonce-eu-west-1", "https://sqs.eu-west-1.amazonaws.com/111122223333/hookonce-ses", "help@shop.example",
    ]
    error_message = "The sweep must get the set, the queue and the reply address."
  }
}

run "the_inbox_takes_filters_and_more_writers" {
  variables {
    sns_topics  = { orders = "arn:aws:sns:eu-west-1:111122223333:orders" }
    sns_filters = { orders = { policy = "{\"kind\":[\"paid\"]}", scope = "MessageBody" } }
    inbox_statements = [
      { Principal = { AWS = "arn:aws:iam::444455556666:root" } },
      { Principal = { Service = "s3.amazonaws.com" }, Condition = { ArnEquals = { "aws:SourceArn" = "arn:aws:s3:::uploads" } } },
    ]
  }

  assert {
    condition     = jsondecode(aws_sqs_queue_policy.topics["inbox"].policy).Statement[*].Resource == [for _ in range(3) : aws_sqs_queue.this["inbox"].arn] && length(jsondecode(aws_sqs_queue_policy.topics["dlq"].policy).Statement) == 1
    error_message = "The statements must join the topics' on the inbox, and nowhere else."
  }

  assert {
    condition     = aws_sns_topic_subscription.inbox["orders"].filter_policy == var.sns_filters.orders.policy && aws_sns_topic_subscription.inbox["orders"].filter_policy_scope == "MessageBody"
    error_message = "The subscription must have its filter."
  }
}

run "refuses_an_inbox_open_to_any_account" {
  command         = plan
  expect_failures = [var.inbox_statements]

  variables {
    inbox_statements = [{ Principal = { Service = "s3.amazonaws.com" } }]
  }
}
