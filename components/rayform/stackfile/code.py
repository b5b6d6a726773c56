"""Reads the folders that a plan names."""

from dataclasses import replace
from functools import cache
from pathlib import Path

from rayform.findings import Finding, KeyPath, RayformError
from rayform.folders import leads_out, links_left_out, zip_folder
from rayform.plan import Plan


def with_code(plan: Plan, root: Path) -> tuple[Plan, list[Finding]]:
    """The plan with the archives of its services and jobs, and a finding for each folder that gives none."""
    findings, pack = [], cache(zip_folder)

    def read(path: KeyPath, folder: str | None) -> bytes:
        # Packing such a folder would give a deployed job new code, and an upgrade of rayform would rerun it.
        try:
            if folder and (links := links_left_out(root / folder)):
                message = f"{folder}/{links[0]} is a symbolic link, and what it leads to is not uploaded."
                fix = "Copy that into the folder, or onto a mount. To leave it out, accept `linked-folder`."
                found = Finding("linked-folder", (*path, "workingDir"), message, fix)
                is_error = leads_out(root / folder, links[0])
                findings.extend(plan.unaccepted([found if is_error else replace(found, severity="warning")]))
            return pack(root / folder) if folder else b""
        except RayformError as error:
            fix = "Give a path from the folder of Pulumi.yaml, and keep large files on a mount."
            findings.append(Finding("missing-folder", (*path, "workingDir"), str(error), fix))
            return b""

    for name, pipeline in plan.verify.pipelines.items():
        read(("verify", "pipelines", name), pipeline.working_dir)
    services = []
    for service in plan.services:
        archives = {
            application.folder: archive
            for name, application in service.spec.applications.items()
            if application.folder
            and (archive := read((*service.path, "applications", name), application.folder))
        }
        services.append(replace(service, archives=archives))
    jobs = tuple(replace(job, archive=read(job.path, job.spec.folder)) for job in plan.jobs)
    return replace(plan, services=tuple(services), jobs=jobs), findings
