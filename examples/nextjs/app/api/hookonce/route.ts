// Receives hookonce's facts over HTTP: one order for each Checkout, and the newest state of each subscription.
import { Webhook } from "standardwebhooks";
import { sql } from "../../../lib/database";

type Fact<Data> = { id: string; type: string; version: number; data: Data };
type Checkout = { id: string; amount_total: number; currency: string };
type Subscription = { id: string; status: string; seats: number | null };

const handlers = new Map<string | null, (fact: Fact<never>) => Promise<void>>([
  ["billing:checkout.paid", placeOrder],
  ["billing:subscription.changed", copySubscription],
]);

// Whatever is thrown here rolls back and becomes a 500, so hookonce calls again.
export async function POST(request: Request): Promise<Response> {
  const webhook = new Webhook(process.env.HOOKONCE_SIGNING_SECRET ?? "");
  const body = new Uint8Array(await request.arrayBuffer());

  let fact: Fact<never>;
  try {
    fact = webhook.verify(body, Object.fromEntries(request.headers)) as Fact<never>;
  } catch {
    return new Response("not a JSON call signed with HOOKONCE_SIGNING_SECRET", { status: 400 });
  }
  // Both the header and the signed body must name the fact. Anything else is ignored, and its key stays unused.
  const type = request.headers.get("hookonce-type");
  if (type === fact?.type) {
    await handlers.get(type)?.(fact);
  }
  return new Response(null, { status: 204 });
}

async function placeOrder({ id, data }: Fact<Checkout>): Promise<void> {
  await sql.begin(async (tx) => {
    // A repeat that arrives meanwhile waits here, and takes over if this transaction fails.
    const guard = await tx`
      INSERT INTO hookonce_guard (idempotency_key) VALUES (${id})
      ON CONFLICT (idempotency_key) DO NOTHING`;
    if (guard.count === 1) {
      await tx`
        INSERT INTO orders (checkout, amount, currency)
        VALUES (${data.id}, ${data.amount_total}, ${data.currency})`;
    }
  });
}

// Facts can overtake each other. The comparison is part of the write, so the newest wins even
// when two arrive at once, and a repeat changes nothing without a guard.
async function copySubscription({ version, data }: Fact<Subscription>): Promise<void> {
  await sql`
    INSERT INTO subscriptions (id, version, status, seats)
    VALUES (${data.id}, ${version}, ${data.status}, ${data.seats})
    ON CONFLICT (id) DO UPDATE
    SET version = excluded.version, status = excluded.status, seats = excluded.seats
    WHERE subscriptions.version < excluded.version`;
}
