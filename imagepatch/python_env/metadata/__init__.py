"""What installers leave beside the code: distributions and their RECORD files."""
