/* Fills, indexes, joins and sorts a ledger in SQLite. */
#include "sqlite3.h"

static const char script[] =
    "CREATE TABLE entry(id INTEGER PRIMARY KEY, account, amount, memo);"
    "WITH RECURSIVE n(i) AS (VALUES(1) UNION ALL SELECT i + 1 FROM n WHERE i < 400000)"
    "  INSERT INTO entry SELECT i, i * 7919 % 5003, i * 31 % 977 - 400, printf('memo %x', i * 2654435761) FROM n;"
    "CREATE INDEX by_account ON entry(account, amount);"
    "CREATE TABLE balance AS SELECT account, sum(amount) AS total, max(memo) AS last FROM entry GROUP BY account;"
    "SELECT count(*) FROM entry JOIN balance USING (account) WHERE amount > total / 100 AND memo LIKE '%a%';"
    "SELECT sum(rank) FROM (SELECT rank() OVER (PARTITION BY account ORDER BY memo) AS rank FROM entry);"
    "UPDATE entry SET amount = -amount WHERE id % 3 = 0;"
    "DELETE FROM entry WHERE amount < 0;";

int main(void) {
    sqlite3 *database;
    return sqlite3_open(":memory:", &database) || sqlite3_exec(database, script, 0, 0, 0);
}
