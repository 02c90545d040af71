"""The launcher: the `ingest` command, with Ray as its default engine.

    ray submit deploy/cluster.yaml ingest.py                    the job that the cluster file mounts from configs/
    ray submit deploy/cluster.yaml ingest.py -- --workers 8     the same, with something overridden
    python ingest.py convert SRC DEST                           any other command

It joins the Ray cluster that runs on this machine; where there is none, it says so and starts an embedded one.
"""

import importlib
import importlib.util
import os
import sys

HERE = os.path.dirname(os.path.realpath(__file__))
MOUNTED_CONFIGS = os.path.expanduser("~/ingest-configs")


def import_package() -> None:
    """This file has the package's name, and its folder leads the path of the driver and of all Ray workers."""
    path = sys.path[:]
    sys.path[:] = [each for each in path if not hides_package(each)]
    sys.modules.pop("ingest", None)
    try:
        spec = importlib.util.find_spec("ingest")
        if spec is None or spec.origin is None:
            raise ModuleNotFoundError(
                f"the ingest package is not installed for {sys.executable}. Install it from a checkout, with "
                "`pip install .`; on a cluster, `ray up` does so",
                name="ingest",
            )
        importlib.import_module("ingest")
    finally:
        sys.path[:] = [each for each in sys.path if each not in path] + path


def hides_package(folder: str) -> bool:
    stem = os.path.join(folder, "ingest")
    return os.path.isfile(f"{stem}.py") and not os.path.isfile(os.path.join(stem, "__init__.py"))


def main(argv: list[str]) -> None:
    try:
        import_package()
    except ModuleNotFoundError as error:
        sys.exit(f"Error: {error}")
    from ingest import cli, workers

    workers.looks_on_this_machine = True
    if not argv or (argv[0].startswith("-") and argv[0] not in ("-h", "--help", "--version")):
        is_checkout = os.path.isdir(os.path.join(HERE, "ingest", "actors"))
        job = os.path.join(os.path.join(HERE, "configs") if is_checkout else MOUNTED_CONFIGS, "job.yaml")
        if not os.path.isfile(job):
            sys.exit(f"Error: there is no job file at {job}. Give a command, such as `convert SRC DEST`, or --help")
        argv = ["run", job, *argv]
    cli.main(argv, default_engine="ray")


if __name__ == "__main__":
    main(sys.argv[1:])
else:
    import_package()
