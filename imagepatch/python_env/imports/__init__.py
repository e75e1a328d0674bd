"""What one start of Python imports: its installation, its `sys.path`, and the search along that."""
