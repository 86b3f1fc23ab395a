"""Jobs as phases of small, repeatable tasks, which a thread pool or many workers can run alike.

Each kind of job has a module of its name with two functions:

    brief(spec, catalog) -> Brief         check the request against headers, and settle its defaults
    phases(brief, context) -> [[Stage]]   the work; the last task's output is the result
"""

from importlib import import_module

from cytodist.pipeline.model import Brief, Catalog, Context
from cytodist.pipeline.schedule import Schedule
from cytodist.specs.jobs import JobSpec


def brief(spec: JobSpec, catalog: Catalog) -> Brief:
    """Write down all that the job needs, or refuse it."""
    written: Brief = import_module(f"{__name__}.{spec.KIND}").brief(spec, catalog)
    return written


def schedule(brief: Brief, context: Context) -> Schedule:
    """Lay out a job's tasks. The same brief always gives the same tasks."""
    return Schedule(import_module(f"{__name__}.{brief.kind}").phases(brief, context))
