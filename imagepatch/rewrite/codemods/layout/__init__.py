"""How a changed libcst tree is laid out: commas, lines, chains, parentheses and f-strings."""
