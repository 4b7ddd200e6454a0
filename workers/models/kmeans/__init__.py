"""`kind = "kmeans"`: each partition clusters its rows, and the clusters' means are clustered again."""
