# Stripe

variable "stripe_mode" {
  description = "The Stripe mode that this stack serves: live or test."
  type        = string
  default     = "live"
  nullable    = false

  validation {
    condition     = contains(["live", "test"], var.stripe_mode)
    error_message = "The stripe_mode must be live or test."
  }
}

variable "stripe_webhook_secret" {
  description = "Where Stripe's signing secret is stored, as ssm:/path. Null means ssm:/NAME/stripe-webhook-secret."
  type        = string
  default     = null

  validation {
    condition     = var.stripe_webhook_secret == null || can(regex(local.ssm_path, var.stripe_webhook_secret))
    error_message = "Store the secret in SSM and give stripe_webhook_secret as ssm:/path."
  }
}

variable "stripe_api_key" {
  description = "Where a read-only Stripe key is stored, as ssm:/path. Setting it runs reconcile daily."
  type        = string
  default     = null

  validation {
    condition     = var.stripe_api_key == null || can(regex(local.ssm_path, var.stripe_api_key))
    error_message = "Store the key in SSM and give stripe_api_key as ssm:/path."
  }
}

variable "ask_stripe" {
  description = "Whether the worker asks Stripe for what events leave out, such as line items and the content of thin events."
  type        = bool
  default     = false
  nullable    = false

  validation {
    condition     = !var.ask_stripe || var.stripe_api_key != null
    error_message = "Set stripe_api_key too: the worker asks with that key."
  }
}

variable "stripe_eventbridge" {
  description = "Takes Stripe's events from EventBridge. The source is the name of the partner event source that Stripe made."
  type        = object({ source = string })
  default     = null

  validation {
    condition     = var.stripe_eventbridge == null || can(regex("^aws\\.partner/stripe\\.com/ed_\\w+$", var.stripe_eventbridge.source))
    error_message = "The source must be the partner event source's name, as in aws.partner/stripe.com/ed_123."
  }

  validation {
    condition     = try(strcontains(var.stripe_eventbridge.source, "/ed_test_") == (var.stripe_mode == "test"), true)
    error_message = "The source is of the other Stripe mode: one whose name has ed_test_ needs stripe_mode = \"test\", and any other needs \"live\"."
  }
}

variable "owner" {
  description = "The metadata key that holds your own ID for a customer, or client_reference_id."
  type        = string
  default     = null
}

variable "reconcile_repair" {
  description = "Whether the daily reconcile also queues the events that it finds missing. Needs start_at."
  type        = bool
  default     = false
  nullable    = false

  validation {
    condition     = !var.reconcile_repair || var.stripe_api_key != null
    error_message = "Set stripe_api_key too: without it, reconcile does not run."
  }

  validation {
    condition     = !var.reconcile_repair || var.start_at != null
    error_message = "Set start_at too: without a cutover, a repair could mail customers of long ago."
  }
}

variable "start_at" {
  description = "The cutover, in RFC 3339. What happened earlier is booked without any effect."
  type        = string
  default     = null

  validation {
    condition     = var.start_at == null || can(timeadd(var.start_at, "0s"))
    error_message = "Give start_at in RFC 3339, such as 2027-01-31T09:00:00Z."
  }
}

# Other ways in

variable "public_url" {
  description = "Whether the stack takes webhooks over HTTP. False leaves out the door, for a stack that is fed by EventBridge and queues."
  type        = bool
  default     = true
  nullable    = false

  validation {
    condition     = var.public_url || length(var.sources) + length(var.sns_http_topics) == 0
    error_message = "Both sources and sns_http_topics arrive at the public URL. Remove them, or set public_url = true."
  }
}

variable "sources" {
  description = "Other providers' webhooks by name, each with its signature scheme. A null secret means ssm:/NAME/sources/SOURCE."
  type        = map(object({ scheme = string, secret = optional(string) }))
  default     = {}
  nullable    = false

  validation {
    condition     = alltrue([for name, source in var.sources : can(regex(local.source_name, name)) && contains(["standard", "github", "shopify"], source.scheme)])
    error_message = "Give each source a name in lower case, and the scheme standard, github or shopify."
  }

  validation {
    condition     = alltrue([for source in var.sources : source.secret == null || can(regex(local.ssm_path, source.secret))])
    error_message = "Store each source's secret in SSM and give it as ssm:/path."
  }
}

variable "queues" {
  description = "Queues of your own for the worker to read, by name. The key, attribute:NAME or body:PATH, says what makes two messages the same."
  type        = map(object({ arn = string, key = optional(string) }))
  default     = {}
  nullable    = false

  validation {
    condition     = alltrue([for name, queue in var.queues : can(regex(local.source_name, name)) && can(regex(local.queue_arn, queue.arn))])
    error_message = "Give each queue a name in lower case, and the ARN of one queue."
  }

  validation {
    condition     = alltrue([for queue in var.queues : queue.key == null || can(regex("^(attribute|body):\\S+$", queue.key))])
    error_message = "Give a queue's key as attribute:NAME or body:PATH."
  }

  validation {
    condition     = length(setintersection(keys(var.queues), keys(var.sources))) == 0
    error_message = "A queue and a source cannot have the same name."
  }
}

variable "inbox_statements" {
  description = "More statements for the inbox's policy, in IAM's form. Each needs a Principal, and allows sqs:SendMessage unless it says otherwise."
  type        = any
  default     = []
  nullable    = false

  validation {
    condition     = !can(keys(var.inbox_statements)) && try(alltrue([for statement in var.inbox_statements : can(statement.Principal)]), false)
    error_message = "Give inbox_statements as a list of statements, each with a Principal."
  }

  validation {
    condition = try(!anytrue([for statement in var.inbox_statements :
      try(statement.Effect, "Allow") == "Allow" && !can(statement.Condition) && can(regex("\"\\*\"|\"Service\"", jsonencode(statement.Principal)))
    ]), true)
    error_message = "A statement for everyone or for an AWS service needs a Condition, such as on aws:SourceArn, or any account could write to the inbox."
  }
}

variable "sns_topics" {
  description = "ARNs of topics in this region to subscribe to the inbox, each under a label of your choice."
  type        = map(string)
  default     = {}
  nullable    = false

  validation {
    condition     = alltrue([for arn in values(var.sns_topics) : can(regex(local.topic_arn, arn))])
    error_message = "Each of sns_topics must be the ARN of one standard topic: no wildcard and no FIFO topic."
  }

  validation {
    condition     = length(distinct(values(var.sns_topics))) == length(var.sns_topics)
    error_message = "List each topic in sns_topics once."
  }
}

variable "sns_filters" {
  description = "A filter policy, as JSON, for some labels of sns_topics. The scope is MessageAttributes or MessageBody."
  type        = map(object({ policy = string, scope = optional(string, "MessageAttributes") }))
  default     = {}
  nullable    = false

  validation {
    condition     = length(setsubtract(keys(var.sns_filters), keys(var.sns_topics))) == 0
    error_message = "Each label of sns_filters must be a label of sns_topics."
  }
}

variable "sns_http_topics" {
  description = "ARNs of topics that may post to /sns. Subscribe the sns_url output to them yourself."
  type        = list(string)
  default     = []
  nullable    = false

  validation {
    condition     = alltrue([for arn in var.sns_http_topics : can(regex(local.topic_arn, arn))])
    error_message = "Each of sns_http_topics must be the ARN of one standard topic: no wildcard and no FIFO topic."
  }
}
