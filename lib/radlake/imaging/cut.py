"""The continuous minimum cut, by the primal-dual method of Chambolle and Pock (2011)."""

import numpy as np

from radlake.imaging.field import Array
from radlake.jit import vector_kernel

_PRIMAL_STEP = np.float32(0.8)
_DUAL_STEP = np.float32(0.1)
"""The product of the two steps must stay below 1/12, the inverse squared norm of the gradient."""


def minimum_cut(cost: Array, reward: Array, start: Array, *, steps: int) -> Array:
    """Find the set of voxels that minimises the cost of its surface less the reward it encloses.

    Args:
        cost: The price of a unit of surface at each voxel. The array's own faces are charged too.
        reward: The gain from including each voxel; negative for a loss.
        start: A first guess.
        steps: The number of iterations.
    """
    price = np.pad(cost.astype(np.float32), 1, mode="edge")
    gain = np.pad(reward.astype(np.float32), 1)
    member = np.pad(start.astype(np.float32), 1)
    ahead, flow = member.copy(), np.zeros((3, *member.shape), np.float32)
    for _ in range(steps):
        _push_flow(ahead, price, flow)
        _move_surface(flow, gain, member, ahead)
    return np.asarray(member[1:-1, 1:-1, 1:-1] > 0.5)


@vector_kernel
def _push_flow(ahead: Array, price: Array, flow: Array) -> None:
    for z in range(ahead.shape[0] - 1):
        for y in range(ahead.shape[1] - 1):
            for x in range(ahead.shape[2] - 1):
                up = flow[0, z, y, x] + _DUAL_STEP * (ahead[z + 1, y, x] - ahead[z, y, x])
                back = flow[1, z, y, x] + _DUAL_STEP * (ahead[z, y + 1, x] - ahead[z, y, x])
                left = flow[2, z, y, x] + _DUAL_STEP * (ahead[z, y, x + 1] - ahead[z, y, x])
                scale = price[z, y, x] / max(np.sqrt(up * up + back * back + left * left), price[z, y, x])
                flow[0, z, y, x], flow[1, z, y, x], flow[2, z, y, x] = up * scale, back * scale, left * scale


@vector_kernel
def _move_surface(flow: Array, gain: Array, member: Array, ahead: Array) -> None:
    for z in range(1, member.shape[0] - 1):
        for y in range(1, member.shape[1] - 1):
            for x in range(1, member.shape[2] - 1):
                outflow = flow[0, z, y, x] + flow[1, z, y, x] + flow[2, z, y, x]
                inflow = flow[0, z - 1, y, x] + flow[1, z, y - 1, x] + flow[2, z, y, x - 1]
                old = member[z, y, x]
                new = min(max(old + _PRIMAL_STEP * (outflow - inflow + gain[z, y, x]), 0), 1)
                member[z, y, x], ahead[z, y, x] = new, 2 * new - old
