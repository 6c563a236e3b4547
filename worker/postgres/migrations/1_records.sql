-- The copies of hookonce's records and facts. Only hookonce writes to these tables.

-- A value of another type becomes NULL, so that no record is refused because of one field.
CREATE FUNCTION hookonce.as_bigint(value jsonb) RETURNS bigint LANGUAGE plpgsql IMMUTABLE STRICT AS $$
BEGIN
  RETURN CASE WHEN jsonb_typeof(value) = 'number' AND value BETWEEN '-9e18' AND '9e18' THEN value::bigint END;
END $$;

CREATE FUNCTION hookonce.as_time(unix jsonb) RETURNS timestamptz LANGUAGE plpgsql IMMUTABLE STRICT AS $$
BEGIN
  RETURN CASE WHEN jsonb_typeof(unix) = 'number' AND unix BETWEEN '1' AND '9e12' THEN to_timestamp(unix::float8) END;
END $$;

-- The highest version seen of every record. It outlasts a deletion, so a late copy cannot bring the row back.
CREATE TABLE hookonce.versions (
  kind    text,
  id      text,
  version bigint NOT NULL,
  PRIMARY KEY (kind, id)
);

CREATE TABLE hookonce.customers (
  id      text PRIMARY KEY,
  owner   text GENERATED ALWAYS AS (nullif(data->>'owner', '')) STORED,
  email   text GENERATED ALWAYS AS (nullif(data->>'email', '')) STORED,
  version bigint NOT NULL,
  data    jsonb NOT NULL
);
CREATE INDEX ON hookonce.customers (owner);

CREATE TABLE hookonce.payments (
  id              text PRIMARY KEY,
  status          text GENERATED ALWAYS AS (data->>'status') STORED,
  amount          bigint GENERATED ALWAYS AS (hookonce.as_bigint(data->'amount')) STORED,
  currency        text GENERATED ALWAYS AS (data->>'currency') STORED,
  amount_refunded bigint GENERATED ALWAYS AS (coalesce(hookonce.as_bigint(data->'amount_refunded'), 0)) STORED,
  amount_disputed bigint GENERATED ALWAYS AS (coalesce(hookonce.as_bigint(data->'amount_disputed'), 0)) STORED,
  dispute         text GENERATED ALWAYS AS (nullif(data->>'dispute', '')) STORED,
  customer        text GENERATED ALWAYS AS (nullif(data->>'customer', '')) STORED,
  email           text GENERATED ALWAYS AS (nullif(data->>'email', '')) STORED,
  session         text GENERATED ALWAYS AS (data->>'session') STORED,
  invoice         text GENERATED ALWAYS AS (data->>'invoice') STORED,
  paid_at         timestamptz GENERATED ALWAYS AS (hookonce.as_time(data->'paid_at')) STORED,
  metadata        jsonb GENERATED ALWAYS AS (data->'metadata') STORED,
  version         bigint NOT NULL,
  data            jsonb NOT NULL
);
CREATE INDEX ON hookonce.payments (customer);

CREATE TABLE hookonce.checkouts (
  id                  text PRIMARY KEY,
  status              text GENERATED ALWAYS AS (data->>'status') STORED,
  mode                text GENERATED ALWAYS AS (data->>'mode') STORED,
  amount_total        bigint GENERATED ALWAYS AS (hookonce.as_bigint(data->'amount_total')) STORED,
  currency            text GENERATED ALWAYS AS (data->>'currency') STORED,
  customer            text GENERATED ALWAYS AS (nullif(data->>'customer', '')) STORED,
  email               text GENERATED ALWAYS AS (nullif(data->>'email', '')) STORED,
  client_reference_id text GENERATED ALWAYS AS (nullif(data->>'client_reference_id', '')) STORED,
  payment             text GENERATED ALWAYS AS (data->>'payment') STORED,
  invoice             text GENERATED ALWAYS AS (data->>'invoice') STORED,
  subscription        text GENERATED ALWAYS AS (data->>'subscription') STORED,
  paid_at             timestamptz GENERATED ALWAYS AS (hookonce.as_time(data->'paid_at')) STORED,
  lines               jsonb GENERATED ALWAYS AS (data->'lines') STORED,
  metadata            jsonb GENERATED ALWAYS AS (data->'metadata') STORED,
  version             bigint NOT NULL,
  data                jsonb NOT NULL
);
CREATE INDEX ON hookonce.checkouts (customer);

CREATE TABLE hookonce.invoices (
  id             text PRIMARY KEY,
  status         text GENERATED ALWAYS AS (data->>'status') STORED,
  number         text GENERATED ALWAYS AS (nullif(data->>'number', '')) STORED,
  total          bigint GENERATED ALWAYS AS (hookonce.as_bigint(data->'total')) STORED,
  amount_paid    bigint GENERATED ALWAYS AS (hookonce.as_bigint(data->'amount_paid')) STORED,
  currency       text GENERATED ALWAYS AS (data->>'currency') STORED,
  billing_reason text GENERATED ALWAYS AS (nullif(data->>'billing_reason', '')) STORED,
  customer       text GENERATED ALWAYS AS (nullif(data->>'customer', '')) STORED,
  email          text GENERATED ALWAYS AS (nullif(data->>'email', '')) STORED,
  subscription   text GENERATED ALWAYS AS (data->>'subscription') STORED,
  paid_at        timestamptz GENERATED ALWAYS AS (hookonce.as_time(data->'paid_at')) STORED,
  lines          jsonb GENERATED ALWAYS AS (data->'lines') STORED,
  metadata       jsonb GENERATED ALWAYS AS (data->'metadata') STORED,
  version        bigint NOT NULL,
  data           jsonb NOT NULL
);
CREATE INDEX ON hookonce.invoices (customer);

CREATE TABLE hookonce.subscriptions (
  id                   text PRIMARY KEY,
  status               text GENERATED ALWAYS AS (data->>'status') STORED,
  customer             text GENERATED ALWAYS AS (nullif(data->>'customer', '')) STORED,
  seats                bigint GENERATED ALWAYS AS (hookonce.as_bigint(data->'seats')) STORED,
  current_period_end   timestamptz GENERATED ALWAYS AS (hookonce.as_time(data->'current_period_end')) STORED,
  trial_end            timestamptz GENERATED ALWAYS AS (hookonce.as_time(data->'trial_end')) STORED,
  cancel_at            timestamptz GENERATED ALWAYS AS (hookonce.as_time(data->'cancel_at')) STORED,
  cancel_at_period_end boolean GENERATED ALWAYS AS (data @> '{"cancel_at_period_end": true}') STORED,
  items                jsonb GENERATED ALWAYS AS (data->'items') STORED,
  metadata             jsonb GENERATED ALWAYS AS (data->'metadata') STORED,
  version              bigint NOT NULL,
  data                 jsonb NOT NULL
);
CREATE INDEX ON hookonce.subscriptions (customer);

-- The records of every other kind, such as those of your own handlers.
CREATE TABLE hookonce.records (
  kind    text,
  id      text,
  version bigint NOT NULL,
  data    jsonb NOT NULL,
  PRIMARY KEY (kind, id)
);

CREATE TABLE hookonce.facts (
  id      text PRIMARY KEY,
  type    text NOT NULL,
  record  text,
  event   text NOT NULL,
  time    timestamptz NOT NULL,
  version bigint NOT NULL,
  data    jsonb NOT NULL
);
-- A restored DynamoDB table can emit a sale's fact again under another ID. It must not become a second order.
CREATE UNIQUE INDEX ON hookonce.facts (record, type) WHERE type LIKE 'billing:%.paid';

-- The records and events whose personal data was erased, with what is left of each record.
CREATE TABLE hookonce.erasures (
  id      text PRIMARY KEY,
  version bigint NOT NULL,
  data    jsonb NOT NULL
);

-- The two halves of the UNION let a filter on owner use an index.
CREATE VIEW hookonce.access AS
SELECT s.owner,
       item->>'price' AS price,
       item->>'product' AS product,
       nullif(item->>'lookup_key', '') AS lookup_key,
       coalesce((item->'seats')::bigint, 0) AS seats,
       least(s.cancel_at, coalesce(to_timestamp((item->'current_period_end')::float8), s.current_period_end)) AS until,
       coalesce((item->'quantity')::bigint, 0) AS quantity,
       s.status,
       s.id AS subscription
FROM (
  SELECT c.owner, s.* FROM hookonce.subscriptions s JOIN hookonce.customers c ON c.id = s.customer AND c.owner IS NOT NULL
  UNION ALL
  SELECT s.customer, s.* FROM hookonce.subscriptions s
  WHERE NOT EXISTS (SELECT FROM hookonce.customers c WHERE c.id = s.customer AND c.owner IS NOT NULL)
) s, pg_catalog.jsonb_path_query(s.items, '$[*] ? (exists(@.price))') item
WHERE s.status IN ('trialing', 'active', 'past_due')
  -- A cancellation takes effect on time even if its event is late. A late renewal locks nobody out.
  AND statement_timestamp() < coalesce(s.cancel_at, CASE WHEN s.cancel_at_period_end THEN s.current_period_end END, 'infinity');
