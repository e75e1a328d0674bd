"""Parts of workflows, which no command calls by itself."""
