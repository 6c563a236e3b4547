import { currentOwner, hasAccess, reportPrice } from "../lib/account";
import { sql } from "../lib/database";
import { makeReport } from "./actions";

export const dynamic = "force-dynamic";

export default async function Reports() {
  const owner = await currentOwner();
  if (!(await hasAccess(owner))) {
    return <h1>Reports need a subscription</h1>;
  }
  const [credits] = await sql`SELECT balance FROM hookonce.balances WHERE owner = ${owner}`;
  const balance = Number(credits?.balance ?? 0);
  const reports = await sql`SELECT id, topic FROM reports WHERE owner = ${owner} ORDER BY made_at DESC LIMIT 20`;

  return (
    <>
      <h1>Reports</h1>
      <p>{`You have ${balance} credits. A report costs ${reportPrice}.`}</p>
      <form action={makeReport}>
        {/* The key is made with the form, so a double click or a resent request spends once. */}
        <input type="hidden" name="key" value={crypto.randomUUID()} />
        <label>
          Topic <input name="topic" required maxLength={200} />
        </label>{" "}
        <button disabled={balance < reportPrice}>Make a report</button>
      </form>
      <ul>
        {reports.map((report) => (
          <li key={report.id}>{report.topic}</li>
        ))}
      </ul>
    </>
  );
}
