# Where the results go: routes, mail and your database

variable "routes" {
  description = "Routes, each PATTERN=URL or PATTERN=TOPIC-ARN. If a URL holds a credential, store all routes in SSM and give [\"ssm:/path\"]."
  type        = list(string)
  default     = []
  nullable    = false

  validation {
    condition     = can(regex(local.ssm_path, one(var.routes))) || !anytrue([for route in var.routes : startswith(route, "ssm:")])
    error_message = "Routes in SSM must be one ssm:/path that holds all of them."
  }

  validation {
    condition     = !anytrue([for route in var.routes : can(regex(local.url_with_credential, route))])
    error_message = "A route's URL has a user or a query, which would be kept in the state. Store the routes in SSM and give [\"ssm:/path\"]."
  }
}

variable "route_topics" {
  description = "ARNs of the topics that routes stored in SSM publish to. The module cannot see those routes."
  type        = list(string)
  default     = []
  nullable    = false

  validation {
    condition     = alltrue([for arn in var.route_topics : can(regex(local.topic_arn, trimsuffix(arn, ".fifo")))])
    error_message = "Each of route_topics must be the ARN of one topic."
  }
}

variable "signing_secret" {
  description = "Where the secret that signs HTTP routes is stored, as ssm:/path. Null means ssm:/NAME/signing-secret."
  type        = string
  default     = null

  validation {
    condition     = var.signing_secret == null || can(regex(local.ssm_path, var.signing_secret))
    error_message = "Store the secret in SSM and give signing_secret as ssm:/path."
  }

  validation {
    condition     = var.signing_secret == null || var.signing_secret != var.stripe_webhook_secret
    error_message = "Give signing_secret a parameter of its own: a receiver that knows Stripe's secret could forge events."
  }
}

variable "mail_url" {
  description = "ses://[REGION], an smtp:// or smtps:// URL without a login, or ssm:/path for Resend or a URL with a login. Null sends no mail."
  type        = string
  default     = null

  validation {
    condition     = var.mail_url == null || can(regex("${local.ssm_path}|^ses://[a-z0-9-]*$|^smtps?://[^@?\\s]+$", var.mail_url))
    error_message = "Give mail_url as ses://[REGION], smtp://HOST or smtps://HOST. Store resend://KEY or a URL with a login in SSM and give ssm:/path."
  }
}

variable "mail_from" {
  description = "The sender of emails, such as \"Shop <billing@example.com>\". Required with mail_url."
  type        = string
  default     = null

  validation {
    condition     = var.mail_url == null ? var.mail_from == null : can(regex("\\S@\\S", var.mail_from))
    error_message = "Set mail_url and mail_from together, with an address in mail_from."
  }
}

variable "mail_reply_to" {
  description = "The address that replies to billing's emails go to. Null means mail_from."
  type        = string
  default     = null

  validation {
    condition     = var.mail_reply_to == null || (var.mail_url != null && can(regex("\\S@\\S", var.mail_reply_to)))
    error_message = "The mail_reply_to must hold an address, and needs mail_url."
  }
}

variable "welcome" {
  description = "Whether each new Stripe customer gets a welcome email."
  type        = bool
  default     = false
  nullable    = false

  validation {
    condition     = !var.welcome || var.mail_url != null
    error_message = "The welcome email needs mail_url."
  }
}

variable "database_url" {
  description = "Where the URL of your PostgreSQL database is stored, as ssm:/path. Null keeps the books in DynamoDB only."
  type        = string
  default     = null

  validation {
    condition     = var.database_url == null || can(regex(local.ssm_path, var.database_url))
    error_message = "Store the URL in SSM and give database_url as ssm:/path."
  }
}
