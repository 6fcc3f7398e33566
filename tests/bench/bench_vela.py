"""Builds every model with npus and with Vela, and prints each figure of ours as a share of Vela's.

It fails if a stream of ours is not exact. Vela's builds and their times are kept from one run to the next.
"""

import argparse
import os
import re
import tempfile
from pathlib import Path

from harness import typical_models, vela_tables
from harness.beside_vela import Bench, Run

ROOT = Path(__file__).parents[2]
CHART = ROOT / "docs/images/vela.svg"
# Each set of models, and its folder in the test data. The compiler is tuned on the first alone.
MODEL_SETS = {"tuned on": "models", "others": "more-models"}
MADE_UP = "made up"  # the set of harness/typical_models.py, which is built only for the runs on the ethos-u55-128
SPEED, SIZE = Run("ethos-u55-128", "speed"), Run("ethos-u55-128", "size")
RUNS = [SPEED, SIZE, Run("ethos-u55-128", "same SRAM"), Run("ethos-u55-256", "speed"), Run("ethos-u65-256", "speed")]
U85_RUNS = [Run("ethos-u85-256", "speed"), Run("ethos-u85-1024", "speed")]


def parse_options():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", help="only the models whose names hold one of these")
    parser.add_argument("--npus", type=Path, default=ROOT / "build/npus")
    parser.add_argument("--against", type=Path, help="another npus, to take Vela's place")
    parser.add_argument("--target", help="only this target")
    parser.add_argument("--goal", choices=sorted({run.goal for run in RUNS}), help="only this goal")
    parser.add_argument(
        "--repeats", type=int, default=2, help="timed runs; 0 neither times nor simulates, and is quick"
    )
    parser.add_argument("--time-vela", action="store_true", help="time Vela again, in place of the kept times")
    parser.add_argument("--write-doc", action="store_true", help="rewrite the figures of README.md and the docs")
    options = parser.parse_args()
    if options.write_doc and (
        options.models or options.target or options.goal or options.against or not options.repeats
    ):
        parser.error("--write-doc takes the whole benchmark")
    return options


def rewrite_block(page, name, text):
    """Replaces what stands between the comments `<!-- name -->` and `<!-- end -->`."""
    block = re.compile(rf"(?<=<!-- {name} -->\n).*?(?=<!-- end -->)", re.DOTALL)
    content, count = block.subn(lambda _: text, (ROOT / page).read_text(), count=1)
    assert count == 1, f"{page} has no block `{name}`"
    (ROOT / page).write_text(content)


def write_doc(results):
    headline = {run: public(results[run]) for run in (SPEED, SIZE)}
    everything = {run: [row for rows in sets.values() for row in rows] for run, sets in headline.items()}
    CHART.write_text(vela_tables.chart({f"{run.target}, {run.goal}": rows for run, rows in everything.items()}))
    rewrite_block("docs/performance.md", "summary", vela_tables.summary({run: results[run] for run in RUNS}))
    u85 = vela_tables.summary({run: results[run] for run in U85_RUNS}, ("cycles", "flash", "time", "sram"))
    rewrite_block("docs/ethos-u85.md", "beside Vela", u85)
    rewrite_block("docs/performance.md", "models", vela_tables.by_model(headline[SPEED]))
    rewrite_block("docs/performance.md", "compile time", vela_tables.compile_costs({SPEED: headline[SPEED]}))
    rewrite_block("README.md", "beside Vela", vela_tables.summary(headline, ("cycles", "sram", "flash", "time")))


def find_models(folder, wanted):
    """The paths of each set's models whose names hold one of `wanted`. The made-up ones are written to `folder`."""
    for name in typical_models.MODELS:
        (folder / f"{name}.tflite").write_bytes(typical_models.build(name))
    folders = {name: Path(os.environ["NPUS_TEST_DATA"], own) for name, own in MODEL_SETS.items()} | {MADE_UP: folder}
    model_sets = {
        name: [model for model in sorted(own.glob("*.tflite")) if any(part in model.stem for part in wanted)]
        for name, own in folders.items()
    }
    return {name: models for name, models in model_sets.items() if models}


def public(sets):
    return {name: rows for name, rows in sets.items() if name != MADE_UP}


def is_timed(run, model_set):
    """Vela takes a second for each model, so it is timed only for the figures that the docs give."""
    return run in (SPEED, SIZE, *U85_RUNS) and model_set != MADE_UP


def main():
    options = parse_options()
    if not os.environ.get("NPUS_TEST_DATA"):
        print("skipped: NPUS_TEST_DATA is not set")
        return
    runs = [run for run in RUNS + U85_RUNS if options.target in (None, run.target) and options.goal in (None, run.goal)]

    results = {}
    with tempfile.TemporaryDirectory() as folder:
        model_sets = find_models(Path(folder), options.models or [""])
        bench = Bench(options.npus, Path(folder), options.repeats, options.time_vela)
        for run in runs or [Run(options.target, options.goal or "speed")]:
            results[run] = {
                name: [bench.compare(model, run, options.against, is_timed(run, name)) for model in models]
                for name, models in (model_sets if run.target == SPEED.target else public(model_sets)).items()
            }
            print(f"{run}\n\n{vela_tables.by_model(results[run])}", flush=True)
    print(vela_tables.summary(results))
    if options.repeats:
        print(vela_tables.compile_costs({run: public(sets) for run, sets in results.items() if is_timed(run, None)}))
    if options.write_doc:
        write_doc(results)


if __name__ == "__main__":
    main()
