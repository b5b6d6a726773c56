"""A stack that builds on other files."""

import pytest

from rayform import stackfile

LOCAL = "{kind: local}"
BASE = "[../shared/base.yaml]"


def places(findings):
    return [(finding.rule, finding.file, finding.line, finding.dotted) for finding in findings]


@pytest.mark.parametrize(
    ("base", "own", "result"),
    [
        ("{a: {cpu: 1, memory: 2Gi}}", "{a: {cpu: 2}, b: {}}", "{a: {cpu: 2, memory: 2Gi}, b: {}}"),
        ("{a: {replicas: {min: 1, max: 2}}}", "{a: {replicas: 3}}", "{a: {replicas: 3}}"),
        ("{a: {tolerations: [x, y]}}", "{a: {tolerations: [z]}}", "{a: {tolerations: [z]}}"),
        ("{a: {cpu: 2}, b: {cpu: 2}}", "{a: , b: ''}", "{a: {cpu: 2}, b: {cpu: 2}}"),
        ("{a: {env: {X: y}}}", "{a: {env: {X: ''}}}", "{a: {env: {X: ''}}}"),
        ("{a: {}, b: {}}", "{a: {$patch: delete}}", "{b: {}}"),
        ("{a: {cpu: 2}}", "{a: {$patch: replace, gpus: 1}}", "{a: {gpus: 1}}"),
        ("{a: {podTemplate: {x: 1}}}", "{a: {podTemplate: }}", "{a: {podTemplate: {x: 1}}}"),
        ("{a: {podTemplate: {x: 1}}}", "{a: {podTemplate: ''}}", "{a: {podTemplate: {x: 1}}}"),
        (
            "{a: {overrides: {x: 1}, values: {x: 1}}}",
            "{a: {overrides: , values: }}",
            "{a: {overrides: {x: 1}, values: {x: 1}}}",
        ),
        (
            "{a: {podTemplate: {x: {$patch: delete}}}}",
            "{a: {podTemplate: {x: {k: 1}}}}",
            "{a: {podTemplate: {x: {$patch: replace, k: 1}}}}",
        ),
        (
            "{a: {podTemplate: {x: 1, y: {k: 1}, z: 1}}}",
            "{a: {podTemplate: {x: null, y: {$patch: delete}}}}",
            "{a: {podTemplate: {x: null, y: {k: 1, $patch: delete}, z: 1}}}",
        ),
    ],
)
def test_how_values_merge(files, base, own, result):
    files.config("shared/base.yaml", clusters=f"{{main: {{workers: {base}}}}}")
    files.stack(extends=BASE, clusters=f"{{main: {{workers: {own}}}}}")

    assert files.holds("clusters", f"{{main: {{workers: {result}}}}}")


def test_a_whole_block_of_a_base_is_deleted(files):
    main = "{main: {workers: {a: {}}}}"
    files.config("shared/base.yaml", clusters=main, jobs="{once: {entrypoint: 'true'}}")
    files.stack(target=LOCAL, extends=BASE, jobs="{$patch: delete}")

    assert files.findings() == []
    assert set(stackfile.load("s").values) == {"target", "clusters"}


def test_a_block_of_the_project_file_is_deleted(files):
    shared = "config:\n  rayform:jobs:\n    value: {once: {entrypoint: 'true'}}\n"
    files.write("Pulumi.yaml", f"name: platform\nstackConfigDir: stacks\n{shared}")
    files.stack(target=LOCAL, clusters="{main: {workers: {a: {}}}}", jobs="{$patch: delete}")

    assert files.findings() == []
    assert "jobs" not in stackfile.load("s").values


@pytest.mark.parametrize(
    ("own", "path", "fix"),
    [
        (
            {"clusters": "{main: {workers: {gup: {$patch: delete}}}}"},
            "clusters.main.workers.gup",
            "Did you mean gpu?",
        ),
        ({"clusters": "{main: {env: {KEY: {$patch: delete}}}}"}, "clusters.main.env.KEY", "Remove it."),
        ({"cluster": "{$patch: delete}"}, "cluster", "Did you mean clusters?"),
    ],
)
def test_deleting_a_key_that_no_base_has_is_an_error(files, own, path, fix):
    files.config("shared/base.yaml", clusters="{main: {workers: {cpu0: {}, gpu: {}}}}")
    files.stack(target=LOCAL, extends=BASE, **own)

    (finding,) = files.findings()
    assert places([finding]) == [("nothing-to-delete", "stacks/Pulumi.s.yaml", 4, path)]
    assert (finding.severity, finding.fix) == ("error", fix)


def test_two_bases_may_delete_the_same_key(files):
    files.config("shared/common.yaml", clusters="{main: {workers: {a: {}, b: {}}}}")
    for name in ("one", "two"):
        without_b = "{main: {workers: {b: {$patch: delete}}}}"
        files.config(f"shared/{name}.yaml", extends="common.yaml", clusters=without_b)
    files.stack(target=LOCAL, extends="[../shared/one.yaml, ../shared/two.yaml]")

    assert files.findings() == []
    assert files.holds("clusters", "{main: {workers: {a: {}}}}")


def test_a_misspelt_directive_in_a_patch_is_an_error(files):
    group = "{podTemplate: {spec: {securityContext: {$patch: delte}}}}"
    files.stack(target="{kind: kubernetes}", clusters=f"{{main: {{workers: {{a: {group}}}}}}}")

    assert [finding.message for finding in files.findings()] == ["`$patch` cannot be 'delte'."]


def test_a_later_base_wins_and_a_common_one_undoes_nothing(files):
    files.config("shared/deep/common.yaml", site="{a: common, b: common, c: common, d: common}")
    files.config("shared/one.yaml", extends="deep/common.yaml", site="{a: one, b: one, c: one}")
    files.config("shared/two.yaml", extends="[./deep/../deep/common.yaml]", site="{a: two, b: two}")
    files.stack(extends="[../shared/one.yaml, ../shared/two.yaml]", site="{a: own}")

    assert files.holds("site", "{a: own, b: two, c: one, d: common}")


def test_a_finding_names_the_file_and_line_where_its_value_stands(files):
    files.write(
        "shared/base.yaml",
        """config:
  rayform:clusters:
    main:
      workers:
        a:
          memory: 2GB
          cpu: many
          replicas: {min: 1, max: 2}
""",
    )
    files.stack(target=LOCAL, extends=BASE, clusters="{main: {workers: {a: {cpu: 1, replicas: few}}}}")

    assert [(file, line, path.rpartition(".a.")[2]) for _, file, line, path in places(files.findings())] == [
        ("shared/base.yaml", 6, "memory"),
        ("stacks/Pulumi.s.yaml", 4, "replicas"),
    ]


@pytest.mark.parametrize(
    ("text", "file", "line", "words"),
    [
        ("config:\n  rayform:extends: [none.yaml]", "shared/base.yaml", 2, "There is no file none.yaml."),
        ("config:\n  rayform:extends: [.]", "shared/base.yaml", 2, "There is no file"),
        ("config:\n  rayform:extends: {a: b}", "shared/base.yaml", 2, "Expected a list of paths"),
        ("config:\n  rayform:extends: [base.yaml]", "shared/base.yaml", 2, "This is a loop"),
        (
            "config:\n  rayform:extends: [../stacks/Pulumi.s.yaml]",
            "shared/base.yaml",
            2,
            "stacks/Pulumi.s.yaml extends shared/base.yaml, which extends stacks/Pulumi.s.yaml.",
        ),
        ("rayform:clusters: {main: {}}", "stacks/Pulumi.s.yaml", 3, "has no `rayform:` key"),
        ("config:\n\tx: 1", "shared/base.yaml", 2, "not valid YAML"),
        (
            "config:\n  rayform:clusters:\n    main:\n      env: {KEY: {secure: abc}}",
            "shared/base.yaml",
            4,
            "`pulumi config set --secret --path rayform:clusters.main.env.KEY`",
        ),
    ],
)
def test_a_base_that_cannot_be_used_is_one_clear_error(files, text, file, line, words):
    files.write("shared/base.yaml", text)
    files.stack(target=LOCAL, extends=BASE)

    (finding,) = files.findings()
    assert (finding.file, finding.line, finding.severity) == (file, line, "error")
    assert words in str(finding)


@pytest.mark.parametrize(
    ("count", "value", "words"),
    [
        (101, "{}", "more than 100 files"),
        (3, "x" * 400_000, "more than 1 MiB"),
        (3, f"[&a [{'1,' * 200}], {'*a,' * 200}]", "more than 100,000 values"),
        (3, f"[&a {'x' * 100_000}, {'*a,' * 60}]", "more than 16 MiB of text"),
    ],
    ids=["files", "bytes", "values", "text"],
)
def test_the_limits_hold_for_all_files_together(files, count, value, words):
    for number in range(count):
        files.config(f"stacks/{number}.yaml", extends=f"[{number - 1}.yaml]" if number else "", site=value)
    files.stack(extends=f"[{count - 1}.yaml]")

    (finding,) = files.findings()
    assert words in finding.message


def test_a_key_that_hides_the_projects_and_a_foreign_key_in_a_base_are_warnings(files):
    shared = "config:\n  rayform:clusters:\n    value: {main: {workers: {b: {}}}}\n"
    files.write("Pulumi.yaml", f"name: platform\nstackConfigDir: stacks\n{shared}")
    files.stack(target=LOCAL)
    assert files.findings() == []

    files.stack(target=LOCAL, clusters="{main: {workers: {a: {}}}}")
    assert places(files.findings()) == [("hidden-key", "stacks/Pulumi.s.yaml", 3, "clusters")]
    assert "Pulumi.yaml:5" in files.findings()[0].message

    files.write(
        "shared/base.yaml",
        "config:\n  rayform:clusters: {main: {workers: {a: {}}}}\n  aws:region: us-east-1\n",
    )
    files.stack(target=LOCAL, extends=BASE)
    assert [(found.rule, found.file, found.line, found.severity) for found in files.findings()] == [
        ("hidden-key", "shared/base.yaml", 2, "warning"),
        ("ignored-in-base", "shared/base.yaml", 3, "warning"),
    ]
    assert files.holds("clusters", "{main: {workers: {a: {}}}}")


@pytest.mark.parametrize(
    ("line", "fix"),
    [
        (
            "platform:clusters: {main: {env: {KEY: {secure: abc}}}}",
            "Run `pulumi config rm clusters`, and then "
            "`pulumi config set --secret --path rayform:clusters.main.env.KEY`.",
        ),
        ("verify: {timeout: 5m}", "Rename the key to `rayform:verify`."),
        ("platform:target: {team: search}", None),
        ("platform:clusters: [a, b]", None),
        ("platform:owner: {name: search}", None),
    ],
)
def test_a_block_under_the_projects_name_is_an_error_only_if_it_looks_like_rayforms(files, line, fix):
    files.stack(target=LOCAL, clusters="{main: {workers: {a: {}}}}")
    with (files.folder / "stacks/Pulumi.s.yaml").open("a") as file:
        file.write(f"  {line}")

    assert [(found.rule, found.line, found.fix) for found in files.findings()] == [
        ("misplaced-key", 4, fix)
    ] * bool(fix)
