from rayform.plan.kubernetes import needs
from rayform.plan.kubernetes.footprint import parts_of
from tests.plan.changes.updates import KUBERNETES, plan_of

MAIN = ("clusters", "main")


def foreign(*texts):
    """What the stack's last part needs and does not make."""
    part = parts_of(plan_of(*texts))[-1]
    made = needs.made_by(part)
    return {tuple(need): path for need, path in needs.needs_of(part).items() if need[:2] not in made}


def test_a_cluster_makes_all_that_its_own_settings_need():
    own = "{tls: true, faultTolerance: true, tokenVersion: 2, mounts: {/d: {claim: d, create: {size: 1Gi}}}}"

    assert foreign(KUBERNETES, f"clusters: {{main: {own}}}") == {}


def test_each_need_has_the_key_that_states_it():
    cluster = """
    clusters:
      main:
        env: {TOKEN: {secret: hub, key: token}}
        pullSecrets: [registry]
        mounts: {/data: {claim: data}}
        workers: {cpu: {runtimeClass: nvidia, env: {KEY: {secret: hub, key: key}}}}
    """

    assert foreign(KUBERNETES, cluster) == {
        ("Secret", "hub", "token"): (*MAIN, "env", "TOKEN"),
        ("Secret", "hub", "key"): (*MAIN, "workers", "cpu", "env", "KEY"),
        ("Secret", "registry", None): (*MAIN, "pullSecrets"),
        ("PersistentVolumeClaim", "data", None): (*MAIN, "mounts", "/data", "claim"),
        ("RuntimeClass", "nvidia", None): MAIN,
    }


def test_a_pod_template_needs_what_it_names_unless_that_is_optional():
    template = """
    clusters:
      main:
        head:
          podTemplate:
            metadata: {labels: {serviceAccountName: only-a-label}}
            spec:
              serviceAccountName: trainer
              priorityClassName: high
              containers:
                - name: ray-head
                  envFrom: [{configMapRef: {name: settings}}, {secretRef: {name: maybe, optional: true}}]
              volumes:
                - {name: a, secret: {secretName: keys, items: [{key: one, path: one}, {key: two, path: two}]}}
                - {name: b, projected: {sources: [{secret: {name: whole}}]}}
    """

    assert foreign(KUBERNETES, template).keys() == {
        ("ServiceAccount", "trainer", None),
        ("PriorityClass", "high", None),
        ("ConfigMap", "settings", None),
        ("Secret", "keys", "one"),
        ("Secret", "keys", "two"),
        ("Secret", "whole", None),
    }


def test_a_job_on_a_cluster_needs_only_what_its_submitter_does():
    cluster = "clusters: {main: {pullSecrets: [registry], mounts: {/data: {claim: data}}}}"

    assert foreign(KUBERNETES, cluster, "jobs: {train: {entrypoint: 'true'}}") == {
        ("Secret", "registry", None): (*MAIN, "pullSecrets")
    }


def test_a_service_needs_the_secret_of_its_probe():
    application = "{importPath: 'chat:app', probe: {headers: {Authorization: {secret: api, key: bearer}}}}"

    assert foreign(KUBERNETES, f"services: {{chat: {{applications: {{app: {application}}}}}}}") == {
        ("Secret", "api", "bearer"): ("services", "chat", "cluster")
    }


def test_the_node_ports_of_clusters_and_services_are_found():
    plan = plan_of(
        KUBERNETES,
        "clusters: {main: {expose: {dashboard: {nodePort: 30265}, client: {type: NodePort}}}}",
        "services: {chat: {applications: {app: {importPath: 'chat:app'}}, expose: {nodePort: 30800}}}",
    )

    assert [
        {port for item in needs.objects_of(part) for port in needs.node_ports(item)}
        for part in parts_of(plan)
    ] == [{30265}, {30800}]
