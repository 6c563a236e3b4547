version: "2"

linters:
  default: standard
  enable:
    - bodyclose
    - containedctx
    - copyloopvar
    - depguard
    - durationcheck
    - errchkjson
    - errorlint
    - gocritic
    - gosec
    - intrange
    - misspell
    - modernize
    - nolintlint
    - revive
    - rowserrcheck
    - sqlclosecheck
    - unconvert
    - unparam
    - usestdlibvars
    - wastedassign
  settings:
    nolintlint:
      require-explanation: true
      require-specific: true
    depguard:
      # Imports point one way, as in the table of packages in docs/architecture.md.
      rules:
        event:
          files: ["**/event/*.go", "!$test"]
          list-mode: lax
          allow: [github.com/hookonce/hookonce/internal/limit]
          deny: [{pkg: github.com/hookonce/hookonce/, desc: event is the bottom layer}]
        internal:
          files: ["**/internal/**", "!**/cmd/internal/**", "!**/internal/testkit/**", "!$test"]
          list-mode: lax
          allow: [github.com/hookonce/hookonce/event, github.com/hookonce/hookonce/internal/]
          deny:
            - {pkg: github.com/hookonce/hookonce/, desc: internal holds only what the public packages stand on}
        storage:
          files: ["**/internal/table/*.go", "**/internal/queue/*.go", "!$test"]
          list-mode: lax
          deny:
            - {pkg: github.com/hookonce/hookonce/internal/commit, desc: commit stands on the table}
            - {pkg: github.com/hookonce/hookonce/internal/delivery, desc: delivery stands on the table}
        ingest:
          files: ["**/ingest/*.go", "!$test"]
          list-mode: lax
          deny:
            - {pkg: github.com/aws/aws-sdk-go-v2/service/dynamodb, desc: ingest knows nothing of DynamoDB}
            - {pkg: github.com/hookonce/hookonce/internal/table, desc: ingest knows nothing of DynamoDB}
            - {pkg: github.com/hookonce/hookonce/dedupe, desc: ingest knows nothing of DynamoDB}
            - {pkg: github.com/hookonce/hookonce/worker, desc: ingest only queues}
        below-worker:
          files: ["**/dedupe/*.go", "**/records/*.go", "**/stripeapi/*.go", "**/worker/outbox/*.go", "!$test"]
          list-mode: lax
          deny: [{pkg: github.com/hookonce/hookonce/worker, desc: worker stands on these}]
        worker:
          files: ["**/worker/*.go", "!$test"]
          list-mode: lax
          deny:
            - {pkg: github.com/hookonce/hookonce/worker/billing, desc: billing stands on worker}
            - {pkg: github.com/hookonce/hookonce/worker/postgres, desc: postgres stands on worker}
        public-api:
          files: ["**/worker/billing/*.go", "**/examples/**", "!$test"]
          list-mode: lax
          deny: [{pkg: github.com/hookonce/hookonce/internal, desc: written with the public API alone}]
        examples:
          files: ["**/example_test.go"]
          list-mode: lax
          deny: [{pkg: github.com/hookonce/hookonce/internal, desc: an example must compile when it is copied}]
        library:
          files: ["**/worker/**", "**/dedupe/**", "**/ingest/**", "**/records/**", "**/stripeapi/**", "!$test"]
          list-mode: lax
          deny: [{pkg: github.com/hookonce/hookonce/cmd, desc: cmd is the top layer}]
  exclusions:
    presets:
      - std-error-handling # Close and Print
      - common-false-positives
    rules:
      - path: _test\.go
        linters: [gosec, errchkjson] # tests hold fake secrets, seeded randomness and plain maps

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/hookonce/hookonce]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0

run:
  allow-parallel-runners: true
