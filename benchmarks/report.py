"""Printing measurements."""

import statistics


def spread(values, form="{:,.0f}"):
    """The median, with the lowest and highest if there are several."""
    median = form.format(statistics.median(values))
    return median if len(values) == 1 else f"{median} ({form.format(min(values))}–{form.format(max(values))})"


def ratios(ours, theirs):
    """Run by run, since each pair was measured back to back."""
    return spread([one / other for one, other in zip(ours, theirs, strict=True)], "{:.2f}")


def print_row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def print_heading(title, *columns):
    print(f"\n## {title}\n")
    print_row(*columns)
    print_row(*["---"] * len(columns))
