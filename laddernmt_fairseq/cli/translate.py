"""Translate raw text line by line, or a whole file such as a page, a catalogue or subtitles."""

import argparse
import json
import logging
import os
import sys
from contextlib import ExitStack
from dataclasses import asdict
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

from ..decoding.options import naming_options
from ..documents.files import Source
from ..documents.formats import ENDINGS
from ..documents.glossary import Glossary
from ..documents.pipeline import Translation
from ..files import atomic
from ..files.encoding import STDIN
from ..inference.processes import sharing_lines
from ..inference.text_model import DEFAULT_BATCH_SIZE
from ..inference.translator import Translator
from .arguments import add_encoding, add_lenpen, add_stock_flags, add_threads, positive_int, stock_flags

logger = logging.getLogger(__name__)


class _Translated(NamedTuple):
    """What some lines, or a document, add to the output and to the log."""

    output: bytes
    drafts: list[list[str]]
    texts: int
    doubtful: int


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", type=Path, metavar="RUN|MODEL", help="an export, a run, or a checkpoint in a run")
    parser.add_argument("-s", "--source-lang", required=True, metavar="LANG")
    parser.add_argument("--input", type=Path, metavar="FILE", help="plain or gzipped (default: standard input)")
    parser.add_argument("--output", type=Path, metavar="FILE", help="in UTF-8 (default: standard output)")
    add_encoding(parser)
    parser.add_argument("--batch-size", type=positive_int, default=DEFAULT_BATCH_SIZE, metavar="N", help="in sentences")
    add_threads(parser)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--fp32", action="store_true", help="on a GPU, do not use half precision")
    parser.add_argument("--data", type=Path, help="the data folder of a stock checkpoint, or of a run for --lm")
    parser.add_argument("--json", action="store_true", help="write each line's text, score, drafts and warnings")
    text = parser.add_argument_group("the text")
    text.add_argument("--format", choices=ENDINGS, help="default: by the ending of --input, or else text")
    text.add_argument("--glossary", type=Path, metavar="FILE", help="a table of terms and their translations")
    switch, usual = argparse.BooleanOptionalAction, "(default: yes, but not for a model of fairseq-preprocess's data)"
    text.add_argument("--split", action=switch, help=f"cut lines into sentences; not for a test set {usual}")
    text.add_argument("--protect", action=switch, help=f"see to numbers, links, capitals and typography {usual}")
    add_stock_flags(parser)
    decoding = parser.add_argument_group("decoding (the flags of fairseq-generate)")
    decoding.add_argument("--beam", type=int, metavar="N", help="autoregressive models only (default: 5)")
    add_lenpen(decoding)
    decoding.add_argument("--iter-decode-max-iter", type=int, metavar="N", help="refinements (default: 3; CTC: 0)")
    decoding.add_argument("--iter-decode-force-max-iter", action="store_true", help="never stop refining early")
    decoding.add_argument("--print-step", action="store_true", help="log each line's number of refinements")
    decoding.add_argument("--retain-iter-history", action="store_true", help="log the text of each pass")
    decoding.add_argument(
        "--iter-decode-with-beam", type=int, default=1, metavar="N", help="keep the best of N latents"
    )
    decoding.add_argument(
        "--reranker",
        "--iter-decode-with-external-reranker",
        type=Path,
        metavar="RUN",
        help="let this autoregressive run or export choose among those N",
    )
    decoding.add_argument("--sample-latent", action="store_true", help="decode from a sample, not from the mean")
    decoding.add_argument("--latent-noise", type=float, metavar="X", help="scale of the noise in those two")
    decoding.add_argument("--seed", type=int, default=1, metavar="N")
    decoding.add_argument("--blank-penalty", type=float, metavar="X", help="CTC head (default: tuned; 0 with --lm)")
    decoding.add_argument("--ctc-beam", type=int, metavar="N", help="CTC head: search width (default: 8 with --lm)")
    decoding.add_argument(
        "--lm",
        action=argparse.BooleanOptionalAction,
        help="CTC head: search with a language model (default: if the export holds one; a run learns it first)",
    )
    decoding.add_argument("--length-scale", type=float, metavar="X", help="length head (default: as chosen on valid)")
    decoding.add_argument(
        "--head-setting",
        type=float,
        metavar="X",
        help="any other head; DAG: 0 is lookahead, and more is Viterbi's length penalty (default: as chosen on valid)",
    )


@naming_options(in_python=False)
def run(args: argparse.Namespace) -> None:
    loading = {name: getattr(args, name) for name in ("threads", "device", "reranker", "fp32", "data")}
    translator = Translator.load(args.model, **loading, **vars(stock_flags(args)))
    options: dict[str, Any] = dict(
        {name: getattr(args, name) for name in ("split", "protect") if getattr(args, name) is not None},
        batch_size=args.batch_size,
        refinements=args.iter_decode_max_iter,
        stop_early=not args.iter_decode_force_max_iter,
        candidates=args.iter_decode_with_beam,
        sample=args.sample_latent,
        noise=args.latent_noise,
        seed=args.seed,
        blank_penalty=args.blank_penalty,
        length_scale=args.length_scale,
        head_setting=args.head_setting,
        beam=args.beam,
        lenpen=args.lenpen,
        ctc_beam=args.ctc_beam,
        lm=args.lm,
    )
    translator.translate([], args.source_lang, **options)  # Refuse a wrong language or option before waiting for input.
    if args.glossary:
        first, second = translator.languages
        options["glossary"] = Glossary.read(args.glossary, (first, second), args.source_lang)
    source = Source(args.input, args.format, args.encoding, translator.languages)
    options["format"] = source.format
    typed = args.input is None and os.isatty(STDIN)

    def translate(items: list[str]) -> _Translated:
        pipeline, outcomes, doubtful = translator.pipeline(args.source_lang), [], 0
        for outcome in translator.outcomes(items, args.source_lang, options):
            outcomes.append(outcome)
            doubtful += pipeline.count_doubtful(outcome)
        if args.json:
            output = b"".join(_as_json(result, source) for result in pipeline.results(outcomes))
        else:
            output = b"".join(source.written(outcome.drafts[-1]) for outcome in outcomes)
        texts = sum(len(outcome.evidence) for outcome in outcomes)
        return _Translated(output, [outcome.drafts for outcome in outcomes], texts, doubtful)

    with ExitStack() as stack, source.named_in_errors():
        output = sys.stdout.buffer
        if args.output:
            output = stack.enter_context(open(stack.enter_context(atomic.new_file(args.output)), "wb"))
        progress = None
        if sys.stderr.isatty() and not (typed or output.isatty()):
            from tqdm import tqdm  # Even a hidden bar would slow the start by a fifth.

            progress = stack.enter_context(tqdm(unit=" lines", delay=2, leave=False))
        in_parts = stack.enter_context(sharing_lines(translate, translator.engine))
        numbers, texts, doubtful = count(), 0, 0
        for window in source.windows():
            for part in in_parts(window) if source.format == "text" else [translate(window)]:
                output.write(part.output)
                # The drafts come first, or else zip would skip a number after each part.
                for drafts, number in zip(part.drafts, numbers, strict=False):
                    _log_refinement(args, number, list(map(source.without_line_end, drafts)))
                texts, doubtful = texts + part.texts, doubtful + part.doubtful
            output.flush()
            if progress is not None:
                progress.update(len(window))
    if doubtful:
        unit = "lines" if source.format == "text" else "texts"
        logger.warning(f"{doubtful:,} of {texts:,} {unit} should not be trusted; --json has a warning for each.")


def _as_json(result: Translation, source: Source) -> bytes:
    drafts = list(map(source.without_line_end, result.drafts))
    fields = asdict(result) | {"text": drafts[-1], "drafts": drafts}
    return f"{json.dumps(fields, ensure_ascii=False)}\n".encode()


def _log_refinement(args: argparse.Namespace, number: int, drafts: list[str]) -> None:
    """Log a line's refinements as fairseq-generate does, but to standard error, so the output stays aligned."""
    if args.print_step:
        print(f"I-{number}\t{len(drafts) - 1}", file=sys.stderr)
    if args.retain_iter_history:
        for step, draft in enumerate(drafts):
            print(f"E-{number}_{step}\t{draft}", file=sys.stderr)
