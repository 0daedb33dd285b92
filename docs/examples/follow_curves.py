"""Prints the free GPUs, then follows the curves of the newest run.

Usage: GPUWATCH_TOKEN=... python follow_curves.py HOST:PORT
"""

import os
import sys

import grpc
from gpuwatch.v1 import fleet_pb2, fleet_pb2_grpc


def main(address: str, token: str) -> None:
    fleet = fleet_pb2_grpc.FleetServiceStub(grpc.insecure_channel(address))
    auth = [("authorization", f"Bearer {token}")]

    for host in fleet.GetFleet(fleet_pb2.GetFleetRequest(), metadata=auth).hosts:
        free = [gpu.reading.index for gpu in host.gpus if gpu.state == fleet_pb2.GPU_STATE_FREE]
        print(f"{host.name}: free GPUs {free}", flush=True)

    runs = fleet.ListRuns(fleet_pb2.ListRunsRequest(), metadata=auth).runs
    if not runs:
        sys.exit("There are no runs.")
    newest = max(runs, key=lambda run: run.start_time)
    for reply in fleet.WatchCurves(fleet_pb2.WatchCurvesRequest(run=newest.id), metadata=auth):
        for point in reply.curve.points:
            print(f"step {point.step}: {reply.curve.name} = {point.value}", flush=True)


if __name__ == "__main__":
    main(sys.argv[1], os.environ["GPUWATCH_TOKEN"])
