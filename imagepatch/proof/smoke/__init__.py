"""Starting a server, sending it a recipe's requests, and judging the replies."""
