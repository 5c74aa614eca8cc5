"""The command that starts one node's ranks."""

from pathlib import Path

import psutil

from harness.cluster.process import Process
from harness.cluster.roster import Node

# A spot notice gives two minutes.
SAVE_SECONDS = 100
RANK_RESTARTS = 2


def launch_ranks(recipe: Path, team: list[Node], node: Node, ranks_per_node: int) -> Process:
    job = ["-m", "harness.run", f"recipe={recipe}"]
    if len(team) * ranks_per_node == 1:
        # Accelerate gives a lone process five seconds after SIGTERM: too few to save.
        return Process(job)

    host = team[0]
    machine_rank = [member.name for member in team].index(node.name)
    options = {
        "num_machines": len(team),
        "num_processes": len(team) * ranks_per_node,
        "machine_rank": machine_rank,
        "main_process_ip": host.address,
        "main_process_port": host.port,
        "rdzv_backend": "c10d",
        "rdzv_conf": f"is_host={machine_rank == 0}",
        "max_restarts": RANK_RESTARTS,
        "mixed_precision": "no",  # train.precision decides
        "dynamo_backend": "no",
    }
    environment = {
        "PET_RDZV_ENDPOINT": f"{host.address}:{host.port}",
        # Otherwise torch and Gloo go by the host name, which a VPC need not resolve.
        "PET_LOCAL_ADDR": node.address,
        "GLOO_SOCKET_IFNAME": _interface_of(node.address),
        # Restarted ranks would meet their predecessors' keys in a shared store.
        "TORCH_DISABLE_SHARE_RDZV_TCP_STORE": "1",
        "TORCH_ELASTIC_SHUTDOWN_TIMEOUT": str(SAVE_SECONDS),
    }
    launcher = ["-m", "accelerate.commands.launch", "--multi_gpu", "--quiet"]
    flags = [f"--{option}={value}" for option, value in options.items()]
    return Process([*launcher, *flags, *job], environment)


def _interface_of(address: str) -> str:
    interfaces = psutil.net_if_addrs().items()
    return {found.address: name for name, addresses in interfaces for found in addresses}[address]
