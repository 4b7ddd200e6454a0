"""What the commands that look after a pipeline do on the broker, with no worker."""
