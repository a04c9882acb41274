"""A pass that fills in missing cells: with conditional means, or with draws. It is in float64."""

import math

from ...compiler.blocks import LANES
from ...compiler.jit import helper, inlined
from ...compiler.machine import TILE
from ...compiler.memory import zero
from ...compiler.simd import line
from ...compiler.table import routine
from ...compiler.views import Rows
from ...kernels.random import normal, substream, uniform
from ..data import Data, part, rows_part, transfer
from ..model.buffers import Model
from ..model.statistics import LEAST_SHARE
from ..status import OK
from ..team import Team, share_each
from .incomplete import find_fills, hole_count, list_cells, measure_incomplete
from .tiles import Tile, check_range, find_responsibilities, for_each_tile
from .workspace import Workspace, workers_of

NO_SEED = -1
"""Asks for conditional means."""


@inlined
def _fill_of(k: int, cell: int, model: Model, tile: Tile) -> float:
    j, z = tile.holes.columns[cell], tile.holes.normals[cell]
    if k == model.K:
        low, high = model.parameters.noise_box[0, j], model.parameters.noise_box[1, j]
        return low + (high - low) * math.erfc(z / math.sqrt(2)) / 2
    if model.matrices:
        return tile.holes.fills[k // LANES, cell * LANES + k % LANES]
    return model.parameters.means[k, j] + z / model.double_form.scales[k, j]


@helper
def _draw_row(row: int, seed: int, K: int, tile: Tile) -> None:
    """Give the row to one component, and each of its holes a standard normal number."""
    holes, left, chosen = tile.holes, uniform(seed, 0), 0
    for k in range(K):
        r = line(tile.r, k)
        chosen = k if left > 0 and r[row] > 0 else chosen
        left, r[row] = left - r[row], 0.0
    line(tile.r, chosen)[row] = 1.0
    for cell in range(holes.starts[row], holes.starts[row + 1]):
        holes.normals[cell] = normal(seed, 1 + holes.columns[cell])


@helper
def _impute_tile(tile: Tile, index: int, seed: int, model: Model, out: Rows) -> int:
    holes, status = tile.holes, measure_incomplete(True, model, tile)
    if status == OK:
        find_responsibilities(model, LEAST_SHARE, tile)
        status = check_range(tile)
    if status == OK and hole_count(tile):
        if not model.matrices:
            list_cells(tile)
        zero(holes.normals, hole_count(tile))
        for row in range(tile.n if seed != NO_SEED else 0):
            _draw_row(row, substream(seed, index + tile.first + row), model.n_weights, tile)
        if seed != NO_SEED and model.matrices:
            find_fills(True, model, tile)
        for row in range(tile.n):
            for cell in range(holes.starts[row], holes.starts[row + 1]):
                value = 0.0
                for k in range(model.n_weights):
                    value += line(tile.r, k)[row] * _fill_of(k, cell, model, tile)
                tile.x[holes.places[cell]] = value
    if status == OK:
        transfer(out, tile.first, tile.n, False, tile.x)
    return status


@helper
def _impute_part(
    worker: int,
    number: int,
    data: Data,
    index: int,
    seed: int,
    model: Model,
    team: Team,
    workspace: Workspace,
    out: Rows,
) -> int:
    first, tile = number * TILE, workspace.tiles[worker]
    arguments = index + first, seed, model, rows_part(out, first, TILE)
    return for_each_tile(part(data, first, TILE), False, team, tile, _impute_tile, arguments)


@routine
def impute_rows(
    data: Data, index: int, seed: int, model: Model, team: Team, workspace: Workspace, out: Rows
) -> int:
    """Write the completed rows. They have no weights, and the first has `index` in all the data."""
    tiles, work = math.ceil(data.X.n / TILE), data.X.n * float(model.row_work)
    arguments = data, index, seed, model, team, workspace, out
    return share_each(workers_of(team, workspace).team, tiles, work, _impute_part, arguments)
