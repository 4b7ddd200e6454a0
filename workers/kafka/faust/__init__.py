"""The only code that imports Faust."""
