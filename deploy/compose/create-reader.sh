#!/bin/sh
# MariaDB's image runs this once, on an empty volume. Anyone who can edit a Grafana panel runs SQL as this account.
set -eu

# In hex, no password can break out of the statement.
password=$(printf %s "$READER_PASSWORD" | od -An -v -tx1 | tr -d ' \n')
MYSQL_PWD=$MARIADB_ROOT_PASSWORD mariadb --no-defaults --default-character-set=utf8mb4 --user=root "$MARIADB_DATABASE" <<SQL
EXECUTE IMMEDIATE CONCAT('CREATE USER reader IDENTIFIED BY ', QUOTE(_utf8mb4 x'$password'));
GRANT SELECT ON * TO reader;
SQL
