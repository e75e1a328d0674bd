"""What earlier builds and later recipes mean for a fix: whether it is recorded, kept, undone or lost."""
