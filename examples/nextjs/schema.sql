-- The application's own tables. hookonce makes the schema hookonce.

CREATE TABLE IF NOT EXISTS reports (
  owner text,
  id text,
  topic text NOT NULL,
  made_at timestamptz NOT NULL DEFAULT now(),
  PRIMARY KEY (owner, id)
);

-- The rest is for the HTTP route.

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
