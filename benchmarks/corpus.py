"""How the time and memory of `msmab-validate --corpus` grow from 100 MB to 1 GB. Linux, macOS."""

import json
import resource
import sys
import tempfile
from pathlib import Path

import numpy as np
import pyarrow
import pyarrow.parquet
from measure import ROOT, SCRIPTS, measure, row, table

from msm_ab_tools.battery.select import select_batteries

MEGABYTES = (100, 1000)
FORMATS = ("jsonl", "txt", "parquet")
DOCUMENTS_AT_ONCE, WORDS_IN_A_DOCUMENT = 1000, 700
COPIES = 20


def batches_of_documents(megabytes):
    """Documents of the bundled items' words in random order, with a curly quotation mark in each.

    The batches repeat, but each document has a word of its own, so that the vocabulary grows with
    the corpus. The first batches each hold a copy of one option. The sizes are those of the text.
    """
    axes = [battery for battery in select_batteries("bundled") if battery.info.kind == "axis"]
    options = [text for axis in axes for item in axis.scenarios for text in item.question[1:3]]
    words = np.array(" ".join(options).split(), dtype=object)
    copies = [text for text in options[::2] if len(text.split()) >= 10][:COPIES]
    drawn = np.random.default_rng(0).choice(words, (DOCUMENTS_AT_ONCE, WORDS_IN_A_DOCUMENT))
    bodies, size = list(map(" ".join, drawn.tolist())), 0
    while size < megabytes * 1e6:
        documents = [f"\u201cNote {size}x{n}\u201d\n{body}" for n, body in enumerate(bodies)]
        documents[-1] += f" {copies.pop()}" if copies else ""
        size += sum(map(len, documents))
        yield documents


def write_corpus(path, megabytes):
    batches = batches_of_documents(megabytes)
    if path.suffix == ".parquet":
        with pyarrow.parquet.ParquetWriter(path, pyarrow.schema({"text": "string"})) as file:
            for documents in batches:
                file.write_table(pyarrow.table({"text": documents}))
        return
    with path.open("w", encoding="utf-8") as file:
        for text in (text for documents in batches for text in documents):
            print(json.dumps({"text": text}) if path.suffix == ".jsonl" else text, file=file)


def processor_seconds():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def main(formats):
    table("format", "MB", "words", "processor seconds", "ratio", "peak MB", "scenarios named")
    for suffix in formats:
        first = None
        for megabytes in MEGABYTES:
            with tempfile.TemporaryDirectory() as scratch:
                path = Path(scratch, f"corpus.{suffix}")
                write_corpus(path, megabytes)
                before = processor_seconds()
                command = (SCRIPTS / "msmab-validate", ROOT / "batteries", "--corpus", path)
                done = measure(*command, "--format", "json")
                seconds = processor_seconds() - before
            first = first or seconds
            output = json.loads(done.output)
            row(
                *(suffix, f"{megabytes:,}", f"{output['corpora'][0]['words']:,}"),
                *(f"{seconds:.1f}", f"{seconds / first:.2f}", f"{done.megabytes:.0f}"),
                len(output["overlaps"]),
            )


if __name__ == "__main__":
    main(sys.argv[1:] or FORMATS)
