"""`kind = "pca"`: each partition projects its rows, and their sketches merge into global components."""
