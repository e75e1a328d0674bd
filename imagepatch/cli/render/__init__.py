"""Reports and progress as a person reads them."""
