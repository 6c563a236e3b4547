"use server";

import { revalidatePath } from "next/cache";
import { currentOwner, hasAccess, reportPrice } from "../lib/account";
import { sql } from "../lib/database";

export async function makeReport(form: FormData): Promise<void> {
  const owner = await currentOwner();
  // An action can be called without its page, so it checks access itself.
  if (!(await hasAccess(owner))) {
    throw new Error("reports need a subscription");
  }
  const key = String(form.get("key"));
  const topic = String(form.get("topic")).slice(0, 200);

  // The credits are spent and the report is stored, or neither is.
  await sql.begin(async (tx) => {
    const [{ ok }] = await tx`SELECT ok FROM hookonce.spend(${owner}, ${reportPrice}, ${`report:${key}`})`;
    if (ok) {
      // A repeated key is ok again and costs nothing, so it must not get a second report.
      await tx`INSERT INTO reports (owner, id, topic) VALUES (${owner}, ${key}, ${topic}) ON CONFLICT DO NOTHING`;
    }
  });
  revalidatePath("/");
}
