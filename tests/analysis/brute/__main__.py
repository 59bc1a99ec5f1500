"""Holds the analysis's proofs against what real gates do on generated policies.

`python -m tests.analysis.brute` prints each false proof, and then how often each answer was met.
"""

from collections import Counter

import click

from guard.analysis.realize import Realizer
from tests.analysis.brute.policies import THEMES, Draft
from tests.analysis.brute.proofs import PROOFS, Refuted


@click.command()
@click.option("--seeds", default=200, help="How many policies.")
@click.option("--first", default=0, help="The first seed.")
@click.option("--only", type=click.Choice(list(PROOFS)), multiple=True)
@click.option("--theme", type=click.Choice(sorted({*THEMES})), multiple=True)
def main(seeds, first, only, theme):
    met = Counter()
    # No proof rests on the search for witnesses, which takes most of the time.
    Realizer.realize = lambda *_: None
    for seed in range(first, first + seeds):
        for name in only or PROOFS:
            try:
                met.update(PROOFS[name](Draft(seed, theme), seed))
            except Refuted as error:
                met["refuted"] += 1
                click.echo(f"seed {seed}, {name}: {error}\n")
    click.echo(", ".join(f"{name} {count}" for name, count in sorted(met.items())))
    raise SystemExit(bool(met["refuted"]))


main()
