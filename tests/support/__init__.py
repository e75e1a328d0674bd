"""What several test modules share: real images, programs and servers."""
