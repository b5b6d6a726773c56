"""SQS queues and the EventBridge rules that write to them."""

import json

from tests.aws_rig.cloud import ACCOUNT_ID
from tests.aws_rig.kind import Kind


class Queue(Kind):
    def created(self, cloud, queue):
        queue.update(url=queue["id"], messages={})


def publish(cloud, source, detail_type, detail):
    """Delivers an event to each queue whose rule matches it and whose policy admits that rule."""
    event = {"version": "0", "source": source, "detail-type": detail_type, "detail": detail}
    for target in cloud.all("EventTarget"):
        rule, (queue,) = cloud.get("EventRule", target["rule"]), cloud.all("Queue", arn=target["arn"])
        matches = all(event[key] in values for key, values in json.loads(rule["eventPattern"]).items())
        policy = (cloud.find("QueuePolicy", queue["url"]) or {}).get("policy", "")
        if matches and all(f'"{word}"' in policy for word in ("events.amazonaws.com", "sqs:SendMessage")):
            queue["messages"][cloud.new_id("message")] = json.dumps(event)


_NAMED = {"force_new": "name namePrefix", "auto_name": "name"}
KINDS = [
    Queue(
        "Queue",
        f"https://sqs.{{region}}.amazonaws.com/{ACCOUNT_ID}/{{name}}",
        "sqs:{region}:{account}:{name}",
        **_NAMED,
    ),
    Kind("QueuePolicy", "{queueUrl}", force_new="queueUrl", taggable=False),
    Kind("EventRule", "{name}", "events:{region}:{account}:rule/{name}", blocked_by="EventTarget", **_NAMED),
    Kind("EventTarget", "{rule}-{targetId}", force_new="rule targetId", taggable=False),
]
