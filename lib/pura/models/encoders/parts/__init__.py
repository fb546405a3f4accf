"""What the matching encoders are built from."""
