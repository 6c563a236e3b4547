mock_provider "aws" {
  source = "./tests/aws"
}

variables {
  package = "main.tf" # Any file will do: nothing is uploaded.
}

run "refuses_literal_secrets" {
  command         = plan
  expect_failures = [var.stripe_webhook_secret, var.stripe_api_key, var.database_url, var.sources, var.mail_url]

  variables {
    stripe_webhook_secret = "whsec_literal"
    stripe_api_key        = "rk_test_literal"
    database_url          = "postgres://shop:password@db.example/shop"
    sources               = { clerk = { scheme = "standard", secret = "whsec_literal" } }
    mail_url              = "resend://re_literal"
    mail_from             = "billing@shop.example"
  }
}

run "refuses_a_literal_signing_secret" {
  command         = plan
  expect_failures = [var.signing_secret]

  variables {
    signing_secret = "whsec_literal"
  }
}

run "refuses_one_secret_for_both_directions" {
  command         = plan
  expect_failures = [var.signing_secret]

  variables {
    stripe_webhook_secret = "ssm:/shop/secret"
    signing_secret        = "ssm:/shop/secret"
  }
}

run "refuses_a_mail_password" {
  command         = plan
  expect_failures = [var.mail_url]

  variables {
    mail_url  = "smtps://user:password@mail.example"
    mail_from = "billing@shop.example"
  }
}

run "refuses_a_route_password" {
  command         = plan
  expect_failures = [var.routes]

  variables {
    routes = ["stripe:*=https://user:password@shop.example/hook"]
  }
}

run "refuses_a_route_token" {
  command         = plan
  expect_failures = [var.routes]

  variables {
    routes = ["stripe:*=https://shop.example/hook?token=secret"]
  }
}

run "refuses_a_secret_in_the_environment" {
  command         = plan
  expect_failures = [var.environment]

  variables {
    environment = { DATABASE = "postgres://user:password@db.example/shop" }
  }
}

run "refuses_a_tracing_token_in_the_environment" {
  command         = plan
  expect_failures = [var.environment]

  variables {
    environment = { OTEL_EXPORTER_OTLP_HEADERS = "Authorization=Bearer abc" }
  }
}

run "refuses_a_setting_in_the_environment" {
  command         = plan
  expect_failures = [var.environment]

  variables {
    environment = { HOOKONCE_ROUTES = "stripe:*=https://shop.example/hook" }
  }
}

run "refuses_routes_partly_in_ssm" {
  command         = plan
  expect_failures = [var.routes]

  variables {
    routes = ["ssm:/shop/routes", "stripe:*=https://shop.example/hook"]
  }
}

run "refuses_wildcard_and_fifo_topics" {
  command         = plan
  expect_failures = [var.sns_topics, var.sns_http_topics, var.route_topics]

  variables {
    sns_topics      = { orders = "arn:aws:sns:eu-west-1:111122223333:orders.fifo" }
    sns_http_topics = ["arn:aws:sns:eu-west-1:111122223333:orders*"]
    route_topics    = ["*"]
  }
}

run "refuses_a_topic_listed_twice" {
  command         = plan
  expect_failures = [var.sns_topics]

  variables {
    sns_topics = { a = "arn:aws:sns:eu-west-1:111122223333:orders", b = "arn:aws:sns:eu-west-1:111122223333:orders" }
  }
}

run "refuses_a_topic_in_another_region" {
  command         = plan
  expect_failures = [aws_sns_topic_subscription.inbox]

  variables {
    sns_topics = { orders = "arn:aws:sns:us-east-1:111122223333:orders" }
  }
}

run "refuses_switches_without_their_settings" {
  command         = plan
  expect_failures = [var.mail_from, var.mail_reply_to, var.welcome, var.reconcile_repair, var.ask_stripe, var.sns_filters]

  variables {
    mail_from        = "billing@shop.example"
    welcome          = true
    mail_reply_to    = "help@shop.example"
    ask_stripe       = true
    sns_filters      = { orders = { policy = "{}" } }
    reconcile_repair = true
  }
}

run "refuses_repair_without_a_cutover" {
  command         = plan
  expect_failures = [var.reconcile_repair]

  variables {
    stripe_api_key   = "ssm:/shop/stripe-key"
    reconcile_repair = true
  }
}

run "refuses_a_missing_package" {
  command         = plan
  expect_failures = [var.package]

  variables {
    package = "missing.zip"
  }
}

run "refuses_values_out_of_range" {
  command = plan
  expect_failures = [
    var.name, var.stripe_mode, var.start_at, var.worker_concurrency, var.door_concurrency,
    var.memory_mb, var.log_retention_days, var.alarm_email, var.alarm_thresholds, var.extra_statements,
    var.worker_timeout, var.lambda_quota, var.kms_key_arn, var.vpc, var.queues,
  ]

  variables {
    name               = "Shop"
    worker_timeout     = 30
    lambda_quota       = 0
    kms_key_arn        = "alias/shop"
    vpc                = { subnet_ids = [], security_group_ids = [] }
    queues             = { orders = { arn = "https://sqs.eu-west-1.amazonaws.com/111122223333/orders" } }
    stripe_mode        = "sandbox"
    start_at           = "2027-01-31"
    worker_concurrency = 1
    door_concurrency   = 0
    memory_mb          = 64
    log_retention_days = 2
    alarm_email        = "ops"
    alarm_thresholds   = { refusals = 0 }
    extra_statements   = [{ actions = ["sns:Publish"], resources = [] }]
  }
}
