"""Finding the places of an edit in an `ast` tree, and what each is to become."""
