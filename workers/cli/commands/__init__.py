"""A module here adds its `app` to the command. Slow imports go inside functions, to keep `--help` quick."""
