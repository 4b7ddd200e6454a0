"""What a stream does to its rows before they are counted: explode, where, derive and unique."""
