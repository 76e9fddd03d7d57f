"""Tables, migrations, queries and the artifact store."""
