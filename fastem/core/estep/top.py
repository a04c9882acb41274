"""A pass that writes each row's few likeliest components, and their probabilities."""

from typing import Any

from ...compiler.jit import helper
from ...compiler.table import routine
from ...compiler.views import Rows
from ...kernels.posterior import RANKED_ROWS, rank_components
from ..data import Data, part, rows_part, transfer
from ..model.buffers import Model
from ..status import OK
from ..team import Team, share_each
from .scoring import LABELS, evaluate_tile
from .tiles import Tile, for_each_tile, form_of, may_be_single, skip
from .workspace import Workspace, workers_of


@helper
def _rank_tile(tile: Tile, model: Model, indices: Rows, shares: Rows) -> int:
    status, single, n, r = evaluate_tile(LABELS, model, tile), tile.single, tile.n, tile.r
    if status == OK:
        normalisers = form_of(model, tile).normalisers
        rank_components(single, r, n, model.K, model.n_weights, normalisers, indices.columns)
        transfer(shares, tile.first, tile.n, single, skip(r, RANKED_ROWS, single))
        transfer(indices, tile.first, tile.n, single, skip(r, 2 * RANKED_ROWS, single))
    return status


@helper
def _rank_part(
    worker: int, number: int, data: Data, model: Model, team: Team, tiles: Any, outputs: Any
) -> int:
    first, tile = number * RANKED_ROWS, tiles[worker]
    rows, (indices, shares) = part(data, first, RANKED_ROWS), outputs
    arguments = model, rows_part(indices, first, RANKED_ROWS), rows_part(shares, first, RANKED_ROWS)
    return for_each_tile(rows, may_be_single(data, model, tile), team, tile, _rank_tile, arguments)


@routine
def rank_rows(
    data: Data, model: Model, team: Team, workspace: Workspace, indices: Rows, shares: Rows
) -> int:
    parts, work = -(-data.X.n // RANKED_ROWS), data.X.n * float(model.row_work)
    arguments = data, model, team, workspace.tiles, (indices, shares)
    return share_each(workers_of(team, workspace).team, parts, work, _rank_part, arguments)
