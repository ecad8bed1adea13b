"""All the SQL: one module for each table, with named queries that return typed rows."""
