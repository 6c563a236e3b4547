"""Receives hookonce's facts over HTTP: one order for each Checkout, and the newest state of each subscription.

    pip install -r requirements.txt
    psql "$DATABASE_URL" -f schema.sql
    flask --app receiver run

It reads DATABASE_URL and HOOKONCE_SIGNING_SECRET. Route billing:* to http://127.0.0.1:5000/api/hookonce.
"""

import os

import psycopg
from flask import Flask, request
from standardwebhooks import Webhook, WebhookVerificationError

app = Flask(__name__)
app.config["MAX_CONTENT_LENGTH"] = 4 << 20
webhook = Webhook(os.environ["HOOKONCE_SIGNING_SECRET"])


def place_order(db, fact):
    # A repeat that arrives meanwhile waits here, and takes over if this transaction fails.
    guard = db.execute(
        "INSERT INTO hookonce_guard (idempotency_key) VALUES (%(id)s) ON CONFLICT (idempotency_key) DO NOTHING",
        fact,
    )
    if guard.rowcount == 1:
        db.execute(
            "INSERT INTO orders (checkout, amount, currency) VALUES (%(id)s, %(amount_total)s, %(currency)s)",
            fact["data"],
        )


def copy_subscription(db, fact):
    # Facts can overtake each other. The comparison is part of the write, so the newest wins even
    # when two arrive at once, and a repeat changes nothing without a guard.
    db.execute(
        """
        INSERT INTO subscriptions (id, version, status, seats) VALUES (%(id)s, %(version)s, %(status)s, %(seats)s)
        ON CONFLICT (id) DO UPDATE SET version = excluded.version, status = excluded.status, seats = excluded.seats
        WHERE subscriptions.version < excluded.version
        """,
        {**fact["data"], "version": fact["version"]},
    )


HANDLERS = {
    "billing:checkout.paid": place_order,
    "billing:subscription.changed": copy_subscription,
}


# Whatever is raised here rolls back and becomes a 500, so hookonce calls again.
@app.post("/api/hookonce")
def receive():
    try:
        fact = webhook.verify(request.get_data(), dict(request.headers))
    except (WebhookVerificationError, ValueError):
        return "not a JSON call signed with HOOKONCE_SIGNING_SECRET", 400

    # Both the header and the signed body must name the fact. Anything else is ignored, and its key stays unused.
    fact_type = request.headers.get("Hookonce-Type")
    if fact_type in HANDLERS and fact.get("type") == fact_type:
        with psycopg.connect(os.environ["DATABASE_URL"]) as db:  # one transaction, committed at the end
            HANDLERS[fact_type](db, fact)
    return "", 204
