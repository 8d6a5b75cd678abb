import argparse

from . import merge


def span(text):
    start, end = text.split("-")
    return int(start), int(end)


parser = argparse.ArgumentParser("spans", description="Merge ranges that overlap.")
parser.add_argument("spans", nargs="+", type=span, metavar="START-END")
print(*(f"{start}-{end}" for start, end in merge(parser.parse_args().spans)))
