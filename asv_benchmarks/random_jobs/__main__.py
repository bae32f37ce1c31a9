"""Print each family's leads over random jobs, and its slowest jobs."""

import argparse
import re
from statistics import geometric_mean

from . import FAMILIES, drawn, timed, use_threads


def main():
    parser = argparse.ArgumentParser("python -m asv_benchmarks.random_jobs", description=__doc__)
    parser.add_argument("families", nargs="*", default=list(FAMILIES), help=", ".join(FAMILIES))
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--count", type=int, default=30, help="jobs of each family")
    parser.add_argument("--threads", type=int, help="for armcl and its peers alike")
    parser.add_argument("--only", default="", help="a regular expression for the jobs to time")
    parser.add_argument("--show", type=int, default=4, help="how many of the slowest to print")
    arguments = parser.parse_args()
    if arguments.threads:
        use_threads(arguments.threads)
    for family in arguments.families:
        jobs = drawn(family, arguments.seed, arguments.count)
        found = sorted(timed(job) for job in jobs if re.search(arguments.only, job.text))
        leads = [one.lead for one in found]
        if leads:
            print(
                f"{family}: mean lead {geometric_mean(leads):.2f} ({leads[0]:.2f} to {leads[-1]:.2f}); "
                f"behind on {sum(lead < 1 for lead in leads)} of {len(leads)}"
            )
        for lead, seconds, text in found[: arguments.show]:
            print(f"    {lead:5.2f} {seconds * 1e3:8.3f} ms  {text}", flush=True)


if __name__ == "__main__":
    main()
