"""What cells mean, however they are spelled."""
