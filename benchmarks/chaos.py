"""The tests' random kills of a search, many more times."""

import argparse

from tests.searching.chaos import run

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument("--final-kills", type=int, default=20, help="at most: the final stage may end first")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    states, n_final = run(arguments.kills, arguments.final_kills, arguments.seed)
    print(f"Nothing was lost in {arguments.kills} kills, and {n_final} more in the final stage. Trials: {dict(states)}")
