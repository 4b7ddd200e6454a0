"""Markdown tables, printed a row at a time."""


def print_header(*columns):
    print(f"\n| {' | '.join(columns)} |\n|---|{'--:|' * (len(columns) - 1)}", flush=True)


def print_row(*cells):
    print(f"| {' | '.join(map(str, cells))} |", flush=True)
