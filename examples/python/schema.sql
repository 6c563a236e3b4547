CREATE TABLE IF NOT EXISTS hookonce_guard (
  idempotency_key text PRIMARY KEY,
  applied_at timestamptz NOT NULL DEFAULT now()
);

CREATE TABLE IF NOT EXISTS orders (
  id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
  checkout text NOT NULL,
  amount bigint NOT NULL,
  currency text NOT NULL
);

CREATE TABLE IF NOT EXISTS subscriptions (
  id text PRIMARY KEY,
  version bigint NOT NULL,
  status text NOT NULL,
  seats bigint
);
