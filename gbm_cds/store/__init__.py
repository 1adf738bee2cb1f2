"""The only truth: tables, migrations and files."""
