"""The sources that `[sources.NAME]` sections define: a URL, files or a database query."""
