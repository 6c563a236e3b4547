-- The ledger: what each purchase granted, and what has been spent of it.

-- One row for each purchase with credits, under the ID of the record that holds its grant.
CREATE TABLE hookonce.grants (
  id         text PRIMARY KEY,
  owner      text NOT NULL,                  -- granted_to or, if that is a customer with an owner, that owner
  granted_to text NOT NULL,                  -- the ID that the purchase names
  credits    bigint NOT NULL,                -- what refunds and disputes leave of the purchase
  drawn      bigint NOT NULL DEFAULT 0,      -- what has been spent; anything beyond credits is a debt
  expires_at timestamptz,
  waiting    boolean NOT NULL DEFAULT false, -- history, which does not count until its opening balance is given
  opened     boolean NOT NULL DEFAULT false, -- history that an opening balance accounts for
  used_up    boolean GENERATED ALWAYS AS (drawn = credits) STORED
) WITH (fillfactor = 80);
-- Indexing used_up instead of drawn lets spend skip old grants and still update a row without touching an index.
CREATE INDEX ON hookonce.grants (owner, used_up);
CREATE INDEX ON hookonce.grants (granted_to);

-- One row for each spend that succeeded. Nothing in hookonce changes or deletes one.
CREATE TABLE hookonce.spends (
  owner    text,
  key      text,
  amount   bigint NOT NULL,
  balance  bigint NOT NULL, -- what was left, which a repeat gets as its answer
  spent_at timestamptz NOT NULL,
  PRIMARY KEY (owner, key)
);

CREATE VIEW hookonce.balances AS
SELECT owner,
       sum(CASE WHEN waiting THEN 0
                WHEN expires_at <= statement_timestamp() THEN least(credits - drawn, 0)
                ELSE credits - drawn END)::bigint AS balance
FROM hookonce.grants
GROUP BY owner;

-- Whatever changes an owner's grants first updates the owner's row here. At READ COMMITTED that makes others
-- wait; at stricter levels it makes a transaction with an outdated snapshot fail. The key is a hash, so that
-- no ID stays behind when a customer is erased.
CREATE TABLE hookonce.owner_locks (hash bigint PRIMARY KEY) WITH (fillfactor = 80);

CREATE FUNCTION hookonce.lock_owner(owner text) RETURNS void LANGUAGE plpgsql STRICT AS $$
BEGIN
  INSERT INTO hookonce.owner_locks VALUES (hashtextextended(owner, 0))
  ON CONFLICT (hash) DO UPDATE SET hash = excluded.hash;
END $$;

-- spend takes credits from an owner, once for each key. It runs with the rights of the schema's owner,
-- so a role that may call it needs no right to write to the tables.
CREATE FUNCTION hookonce.spend(owner text, amount bigint, key text, OUT ok boolean, OUT balance bigint)
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  at       timestamptz;
  g        record;
  ids      text[];   -- the grants to draw on
  draws    bigint[]; -- how much of each
  unfunded bigint := amount;
  earlier  hookonce.spends;
BEGIN
  IF amount IS NULL OR amount < 1 THEN
    RAISE invalid_parameter_value USING MESSAGE = format('hookonce.spend: the amount is %L, and must be 1 or more', amount);
  ELSIF owner IS NULL OR key IS NULL OR owner = '' OR key = '' OR octet_length(owner) > 2000 OR octet_length(key) > 500 THEN
    RAISE invalid_parameter_value USING MESSAGE = 'hookonce.spend: it needs an owner of 1 to 2000 bytes and a key of 1 to 500 bytes';
  END IF;

  UPDATE hookonce.owner_locks SET hash = hash WHERE hash = hashtextextended(owner, 0);
  IF NOT FOUND THEN
    PERFORM hookonce.lock_owner(owner);
  END IF;

  at := clock_timestamp();
  balance := 0;
  FOR g IN
    SELECT id, credits - drawn AS unspent FROM hookonce.grants
    WHERE grants.owner = spend.owner AND used_up = false AND NOT waiting
      AND (drawn > credits OR expires_at IS NULL OR expires_at > at)
    ORDER BY expires_at, id
  LOOP
    balance := balance + g.unspent;
    IF unfunded > 0 AND g.unspent > 0 THEN
      ids := ids || g.id;
      draws := draws || least(unfunded, g.unspent);
      unfunded := greatest(unfunded - g.unspent, 0);
    END IF;
  END LOOP;

  IF balance >= amount THEN
    INSERT INTO hookonce.spends VALUES (spend.owner, spend.key, spend.amount, spend.balance - spend.amount, at)
    ON CONFLICT DO NOTHING;
    IF FOUND THEN
      FOR i IN 1 .. cardinality(ids) LOOP
        UPDATE hookonce.grants SET drawn = drawn + draws[i] WHERE id = ids[i];
      END LOOP;
      ok := true;
      balance := balance - amount;
      RETURN;
    END IF;
  END IF;

  -- The key is a repeat, or the balance is too low.
  SELECT * INTO earlier FROM hookonce.spends WHERE spends.owner = spend.owner AND spends.key = spend.key;
  ok := FOUND;
  IF earlier.amount <> amount THEN
    RAISE invalid_parameter_value USING MESSAGE =
      format('hookonce.spend: this key has already spent %s, and cannot spend %s; give each spend a key of its own', earlier.amount, amount);
  END IF;
  balance := coalesce(earlier.balance, balance);
END $$;

-- lock_owner_of returns the owner of what is granted to an ID, and locks both.
CREATE FUNCTION hookonce.lock_owner_of(granted_to text, OUT owner text) LANGUAGE plpgsql AS $$
BEGIN
  PERFORM hookonce.lock_owner(granted_to);
  owner := coalesce((SELECT c.owner FROM hookonce.customers c WHERE c.id = granted_to), granted_to);
  IF owner <> granted_to THEN
    PERFORM hookonce.lock_owner(owner);
  END IF;
END $$;

-- move_grants gives a customer's grants, with their draws, to the customer's present owner.
CREATE FUNCTION hookonce.move_grants(customer text, former_owner text) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
  new_owner text := hookonce.lock_owner_of(customer);
BEGIN
  PERFORM hookonce.lock_owner(former_owner);
  UPDATE hookonce.grants SET owner = new_owner WHERE granted_to = customer AND owner <> new_owner;
END $$;

-- A purchase from before created_at is history. Once a sync has completed, all history is in the ledger, so
-- a purchase that a worker brings for the first time is new, however late its event was.
CREATE TABLE hookonce.ledger (created_at timestamptz NOT NULL, synced boolean NOT NULL);
INSERT INTO hookonce.ledger VALUES (clock_timestamp(), false);

-- A grant moves from a session to its payment, and from either to their invoice, as events link them.
-- The records that it has left are listed here, so that a late copy of one does not grant a second time.
CREATE TABLE hookonce.former_holders (id text PRIMARY KEY);

-- put_grant brings the ledger in line with the grant in a payment, an invoice or a checkout.
CREATE FUNCTION hookonce.put_grant(holder text, data jsonb, from_worker boolean) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
  recipient  text := nullif(data#>>'{grant,owner}', '');
  granted_at jsonb := data#>'{grant,granted_at}';
  backfilled boolean := data @> '{"grant": {"backfill": true}}';
  linked     text[];  -- the purchase's other records, which may have held the grant before
  former     record;  -- what was drawn from it there, and whether it waited
  new_owner  text;
  is_past    boolean; -- the purchase is from before the schema or the cutover
  is_new     boolean; -- if the ledger does not know it yet, it is not history
BEGIN
  IF recipient IS NULL THEN
    PERFORM hookonce.lock_owner_of(granted_to) FROM hookonce.grants WHERE id = holder AND credits <> 0;
    IF FOUND THEN
      UPDATE hookonce.grants SET credits = 0 WHERE id = holder;
    END IF;
    RETURN;
  END IF;

  linked := ARRAY(SELECT id FROM jsonb_array_elements_text(jsonb_path_query_array(data, '$.payments[*]')) id
                  UNION SELECT data->>'session' WHERE data ? 'session');
  PERFORM pg_advisory_xact_lock(hashtextextended('hookonce.' || id, 0)) FROM unnest(linked || holder) id ORDER BY id;
  IF EXISTS (SELECT FROM hookonce.former_holders WHERE id = holder) THEN
    RETURN;
  END IF;
  new_owner := hookonce.lock_owner_of(recipient);
  PERFORM hookonce.lock_owner_of(granted_to) FROM hookonce.grants WHERE id = ANY (linked || holder) AND granted_to <> recipient;

  WITH noted AS (INSERT INTO hookonce.former_holders SELECT unnest(linked) ON CONFLICT DO NOTHING),
       gone AS (DELETE FROM hookonce.grants WHERE id = ANY (linked) RETURNING drawn, waiting)
  SELECT coalesce(sum(drawn), 0) AS drawn, bool_and(waiting) AS waiting INTO former FROM gone;

  -- A purchase that hookonce 0.1 began to book has no granted_at, and may still have been paid later.
  SELECT backfilled OR coalesce(hookonce.as_time(coalesce(granted_at, data->'paid_at')) < created_at, true),
         synced AND from_worker AND NOT backfilled AND granted_at IS NOT NULL
  INTO is_past, is_new FROM hookonce.ledger;

  INSERT INTO hookonce.grants AS g (id, owner, granted_to, credits, drawn, expires_at, waiting)
  VALUES (holder, new_owner, recipient, coalesce(hookonce.as_bigint(data#>'{grant,credits}'), 0), former.drawn,
          hookonce.as_time(data#>'{grant,expires_at}'), is_past AND coalesce(former.waiting, NOT is_new))
  ON CONFLICT (id) DO UPDATE
  SET owner = excluded.owner, granted_to = excluded.granted_to, credits = excluded.credits, drawn = g.drawn + excluded.drawn,
      expires_at = excluded.expires_at, waiting = g.waiting AND is_past AND coalesce(former.waiting, true);
END $$;

-- The balances that were carried over from the user's old ledger, under the IDs that the file gave.
CREATE TABLE hookonce.openings (granted_to text PRIMARY KEY, balance bigint NOT NULL);

-- open_balance makes an owner's waiting grants count, and marks as spent whatever they hold beyond the balance.
-- What they cannot account for becomes a grant, or a debt, of its own. Called again, it applies the difference.
CREATE FUNCTION hookonce.open_balance(recipient text, opening bigint) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
  new_owner text := hookonce.lock_owner_of(recipient);
  unplaced  bigint := opening - coalesce((SELECT balance FROM hookonce.openings WHERE granted_to = recipient), 0);
  g         record;
  kept      bigint;
BEGIN
  INSERT INTO hookonce.openings VALUES (recipient, opening) ON CONFLICT (granted_to) DO UPDATE SET balance = opening;

  -- Spending takes what expires soonest, so what is left is what expires last.
  FOR g IN
    SELECT id, credits, expires_at <= clock_timestamp() AS expired FROM hookonce.grants
    WHERE owner = new_owner AND waiting ORDER BY expires_at DESC, id DESC
  LOOP
    kept := CASE WHEN g.expired THEN g.credits ELSE least(g.credits, greatest(unplaced, 0)) END;
    UPDATE hookonce.grants SET waiting = false, opened = true, drawn = credits - kept WHERE id = g.id;
    unplaced := unplaced - CASE WHEN g.expired THEN 0 ELSE kept END;
  END LOOP;

  IF unplaced <> 0 THEN
    INSERT INTO hookonce.grants AS old (id, owner, granted_to, credits, drawn, opened)
    VALUES ('opening:' || recipient, new_owner, recipient, greatest(unplaced, 0), greatest(-unplaced, 0), true)
    ON CONFLICT (id) DO UPDATE SET credits = old.credits + excluded.credits, drawn = old.drawn + excluded.drawn;
  END IF;
END $$;

-- open_unspent makes an owner's waiting grants count in full, unless an opening balance already includes them.
CREATE FUNCTION hookonce.open_unspent(of_owner text) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
  opened hookonce.openings;
BEGIN
  PERFORM hookonce.lock_owner(of_owner);
  SELECT * INTO opened FROM hookonce.openings
  WHERE granted_to = ANY (of_owner || ARRAY(SELECT id FROM hookonce.customers WHERE owner = of_owner));
  IF FOUND THEN
    PERFORM hookonce.open_balance(opened.granted_to, opened.balance);
  ELSE
    UPDATE hookonce.grants SET waiting = false WHERE owner = of_owner AND waiting;
  END IF;
END $$;
