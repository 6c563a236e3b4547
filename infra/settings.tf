# Each part's environment. A secret appears only as the path of an SSM parameter. The module has no
# resource or data source for those parameters, because a refresh would copy their values into the state.

locals {
  # The binary parses the routes. The module only looks for the topics that it must allow, and for anything to sign.
  routes       = join(" ", var.routes)
  route_topics = distinct(concat(var.route_topics, regexall("arn:[a-z-]+:sns:\\S+", local.routes)))
  signs        = var.signing_secret != null || startswith(local.routes, "ssm:") || strcontains(local.routes, "://")

  stripe_secret  = var.public_url ? coalesce(var.stripe_webhook_secret, "ssm:/${var.name}/stripe-webhook-secret") : null
  source_secrets = { for name, source in var.sources : name => coalesce(source.secret, "ssm:/${var.name}/sources/${name}") }
  sources        = join(" ", [for name, source in var.sources : "${name}=${source.scheme}:${local.source_secrets[name]}"])

  # Queue URLs are built from names, so that the plan knows the whole environment and can check its size.
  sqs_url = "https://sqs.${local.region}.${data.aws_partition.this.dns_suffix}"
  user_queues = [for name, queue in var.queues : join(",key=", compact([
    "${name}=${local.sqs_url}/${split(":", queue.arn)[4]}/${split(":", queue.arn)[5]}", queue.key,
  ]))]

  billing_settings = {
    HOOKONCE_ASK_STRIPE   = var.ask_stripe ? "on" : null
    HOOKONCE_OWNER        = var.owner
    HOOKONCE_DATABASE_URL = var.database_url
  }

  all_settings = {
    common = {
      HOOKONCE_NAME        = var.name
      HOOKONCE_STRIPE_MODE = var.stripe_mode
      HOOKONCE_START_AT    = var.start_at
    }
    door = {
      STRIPE_WEBHOOK_SECRET = local.stripe_secret
      HOOKONCE_SNS_TOPICS   = join(",", var.sns_http_topics)
      HOOKONCE_SOURCES      = local.sources
    }
    worker = merge(local.billing_settings, {
      STRIPE_API_KEY                 = var.ask_stripe ? var.stripe_api_key : null
      HOOKONCE_STRIPE_QUEUE          = local.eventbridge ? "${local.sqs_url}/${local.account}/${var.name}-stripe" : null
      HOOKONCE_SOURCES               = local.sources
      HOOKONCE_QUEUES                = join(" ", local.user_queues)
      HOOKONCE_ROUTES                = local.routes
      HOOKONCE_SIGNING_SECRET        = local.signs ? coalesce(var.signing_secret, "ssm:/${var.name}/signing-secret") : null
      HOOKONCE_MAIL_URL              = var.mail_url
      HOOKONCE_MAIL_FROM             = var.mail_from
      HOOKONCE_MAIL_REPLY_TO         = var.mail_reply_to
      HOOKONCE_WELCOME               = var.welcome ? "true" : null
      HOOKONCE_SES_CONFIGURATION_SET = one(aws_sesv2_configuration_set.this[*].configuration_set_name)
      HOOKONCE_SES_QUEUE             = local.ses ? "${local.sqs_url}/${local.account}/${var.name}-ses" : null

      # The worker reads this only to refuse a signing secret that equals it.
      STRIPE_WEBHOOK_SECRET = local.signs ? local.stripe_secret : null
    })
    reconcile = merge(local.billing_settings, {
      STRIPE_API_KEY = var.stripe_api_key
    })
  }

  settings = { for part, settings in local.all_settings :
    part => { for name, value in settings : name => value if value != null && value != "" }
  }

  # The worker reads a source's secret only to refuse a signing secret that equals it, as only a standard one can.
  source_secret_readers = { for name, source in var.sources : name => local.signs && source.scheme == "standard" ? ["door", "worker"] : ["door"] }

  # The parameters that each part reads, by what they hold.
  parameters = { for part, settings in local.settings : part => {
    for name, value in merge(settings, {
      for source, secret in local.source_secrets : "the secret of ${source}" => secret if contains(local.source_secret_readers[source], part)
    }) : name => trimprefix(value, "ssm:") if startswith(value, "ssm:")
  } }
}
