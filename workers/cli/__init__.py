"""The `sketchwood` command."""
