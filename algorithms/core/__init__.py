"""What sketches and learners share: kernels, hashing, randomness, columns and stored bytes."""
