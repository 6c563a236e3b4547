import { sql } from "./database";

export const reportPrice = 30;

// Replace this with the ID of the signed-in user. Never take it from a form or a URL.
export async function currentOwner(): Promise<string> {
  return "cus_demo";
}

export async function hasAccess(owner: string): Promise<boolean> {
  const items = await sql`
    SELECT 1 FROM hookonce.access WHERE owner = ${owner} AND lookup_key = 'team_monthly'`;
  return items.length > 0;
}
