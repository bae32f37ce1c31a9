"""Print each family's leads over random jobs, and its slowest jobs."""

import argparse
import re
from statistics import geometric_mean

from . import FAMILIES, cuda, drawn, timed, use_threads


def summary(leads):
    return (
        f"mean lead {geometric_mean(leads):.2f} ({min(leads):.2f} to {max(leads):.2f}); "
        f"behind on {sum(lead < 1 for lead in leads)} of {len(leads)}"
    )


def chosen(jobs, arguments):
    return (job for job in jobs if re.search(arguments.only, job.text))


def on_cpu(arguments):
    if arguments.threads:
        use_threads(arguments.threads)
    for family in arguments.families or FAMILIES:
        found = sorted(map(timed, chosen(drawn(family, arguments.seed, arguments.count), arguments)))
        if found:
            print(f"{family}: {summary([one.lead for one in found])}")
        for lead, seconds, text in found[: arguments.show]:
            print(f"    {lead:5.2f} {seconds * 1e3:8.3f} ms  {text}", flush=True)


def on_cuda(arguments):
    print(f"{cuda.cuda_torch_module().cuda.get_device_name()}\n{cuda.LEGEND}")
    for family in arguments.families or cuda.FAMILIES:
        jobs = chosen(cuda.drawn(family, arguments.seed, arguments.count), arguments)
        found = sorted(cuda.timed(job, i < arguments.compiled) for i, job in enumerate(jobs))
        if not found:
            continue
        print(f"{family}: {summary([one.lead for one in found])}")
        share = geometric_mean([one.replayed_share for one in found])
        print(f"  replayed: {summary([one.replayed_lead for one in found])}; mean share {share:.2f}")
        if arguments.compiled:
            print(f"  compiled: {summary([one.compiled_lead for one in found if one.compiled_lead])}")
        for one in found[: arguments.show]:
            print(f"    {one}", flush=True)


def main():
    parser = argparse.ArgumentParser("python -m asv_benchmarks.random_jobs", description=__doc__)
    names = f"{', '.join(FAMILIES)}; on CUDA, {', '.join(cuda.FAMILIES)}"
    parser.add_argument("families", nargs="*", help=names)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--count", type=int, default=30, help="jobs of each family")
    parser.add_argument("--threads", type=int, help="for armcl and its peers alike")
    parser.add_argument(
        "--compiled", type=int, default=0, help="how many of each family torch.compile also takes, on CUDA"
    )
    parser.add_argument("--only", default="", help="a regular expression for the jobs to time")
    parser.add_argument("--show", type=int, default=4, help="how many of the slowest to print")
    arguments = parser.parse_args()
    (on_cuda if arguments.device == "cuda" else on_cpu)(arguments)


if __name__ == "__main__":
    main()
