import postgres from "postgres";

// Without prepared statements, the connection also works through PgBouncer.
export const sql = postgres(process.env.DATABASE_URL ?? "", { prepare: false });
