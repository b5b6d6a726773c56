"""A stand-in for Pulumi's AWS plugin that only previews. It proves the graph, and nothing about AWS."""

import os
from concurrent import futures

import grpc
from google.protobuf import empty_pb2, struct_pb2
from pulumi.runtime import proto
from pulumi.runtime.proto import provider_pb2_grpc


class StandIn(provider_pb2_grpc.ResourceProviderServicer):
    def GetPluginInfo(self, request, context):
        return proto.PluginInfo(version="7.99.0")

    def Configure(self, request, context):
        return proto.ConfigureResponse(acceptSecrets=True)

    def Check(self, request, context):
        return proto.CheckResponse(inputs=request.news)

    def Invoke(self, request, context):
        answer = struct_pb2.Struct()
        answer["value"] = float(os.environ["STAND_IN_QUOTA"])
        return proto.InvokeResponse(**{"return": answer})

    def Cancel(self, request, context):
        return empty_pb2.Empty()


if __name__ == "__main__":
    server = grpc.server(futures.ThreadPoolExecutor(4))
    provider_pb2_grpc.add_ResourceProviderServicer_to_server(StandIn(), server)
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    print(port, flush=True)
    server.wait_for_termination()
