"""The entry point of the launcher, which `spark-submit` runs before a script."""

from collections.abc import Mapping, Sequence

from invaract_dagster.errors import ConfigurationError, InvaractError
from invaract_dagster.guard.settings import JobConfig
from invaract_dagster.launch.jobs import job_for
from invaract_dagster.launch.scripts import run_script
from invaract_dagster.spark.settings import PREFIX, job_config, problems_in
from invaract_dagster.spark.submission import submitted_settings
from invaract_dagster.terminal import report_error, write_note


def main(arguments: Sequence[str]) -> int:
    """Run the script that the first argument names, as the Spark settings ask."""
    try:
        if not arguments:
            raise ConfigurationError("No script is given. Put its path after the launcher's.")
        script, *its_own = arguments
        return run_script(job_for(_config(submitted_settings()), script, its_own), script, its_own)
    except InvaractError as error:
        return report_error("invaract-dagster", error)


def _config(settings: Mapping[str, str]) -> JobConfig:
    if settings.get(f"{PREFIX}dryRun", "").strip().lower() != "true":
        return job_config(settings)
    problems = problems_in(settings)
    for problem in problems.values():
        write_note(f"invaract-dagster: warning: {problem}")
    return job_config({key: value for key, value in settings.items() if key not in problems})
