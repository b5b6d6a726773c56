"""Plugins for a stack that needs no cluster: the stand-in AWS, and others that make nothing."""

from google.protobuf import empty_pb2, struct_pb2
from google.protobuf.json_format import MessageToDict
from pulumi.runtime import proto
from pulumi.runtime.proto import provider_pb2_grpc

from tests.aws_rig.account import Account, write_module_program
from tests.aws_rig.plugin import serve

MADE = {**dict.fromkeys(("name", "run", "value"), "made"), "report": '{"checks": []}'}


def install(folder, *plugins):
    """Writes the plugins and returns their folder. With `aws` among them, it also holds an `Account`."""
    for plugin in plugins:
        if plugin == "aws":
            Account.new(folder)
        else:
            write_module_program(folder / f"pulumi-resource-{plugin}", "tests.targets.aws.stand_in")
    return folder


def outputs(urn, inputs):
    made = struct_pb2.Struct()
    made.update(MessageToDict(inputs) | MADE | ({"status": {"revision": 1}} if ":Release::" in urn else {}))
    return made


class MakesNothing(provider_pb2_grpc.ResourceProviderServicer):
    def GetPluginInfo(self, request, context):
        return proto.PluginInfo(version="7.99.0")

    def Configure(self, request, context):
        return proto.ConfigureResponse(acceptSecrets=True)

    def Check(self, request, context):
        return proto.CheckResponse(inputs=request.news)

    def Diff(self, request, context):
        old, new = MessageToDict(request.old_inputs), MessageToDict(request.news)
        keys = sorted(key for key in old | new if old.get(key) != new.get(key))
        changes = proto.DiffResponse.DIFF_SOME if keys else proto.DiffResponse.DIFF_NONE
        return proto.DiffResponse(changes=changes, diffs=keys)

    def Create(self, request, context):
        return proto.CreateResponse(id="made", properties=outputs(request.urn, request.properties))

    def Update(self, request, context):
        return proto.UpdateResponse(properties=outputs(request.urn, request.news))

    def Read(self, request, context):
        return proto.ReadResponse(id=request.id, properties=request.properties, inputs=request.inputs)

    def Delete(self, request, context):
        return empty_pb2.Empty()

    def Cancel(self, request, context):
        return empty_pb2.Empty()


if __name__ == "__main__":
    serve(MakesNothing())
